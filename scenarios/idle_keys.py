"""Keys that are valid but change nothing, so that a sweep of one would show no effect."""

from collections.abc import Iterator

from .schema import Scenario
from .tables import TRACE_KEYS


def idle_keys(scenario: Scenario) -> Iterator[tuple[str, str]]:
    """Each dotted key that is off its default to no effect, with the reason."""
    for keys, reason in _without_effect(scenario):
        for key in keys:
            table, name = key.split(".")
            if getattr(scenario, table).off_default(name):
                yield key, reason


def _without_effect(scenario: Scenario) -> Iterator[tuple[list[str], str]]:
    users, channel = scenario.users, scenario.channel
    if not users.entry_corners:
        advice = "channel.min_speed_m_per_s sets how fast a standing user's fading changes"
        yield ["users.speed_m_per_s"], f"nobody drives through; {advice}"
    if not users.trace:
        of_traces = [f"users.{key}" for key in TRACE_KEYS]
        yield [*of_traces, "cell.position_m", "cell.position_lonlat"], "there is no users.trace"
    if not (users.count or users.steps):
        yield ["users.placement"], "it places the users of users.count and users.steps"
    elif users.placement == "area":
        yield ["users.roads_m"], 'users.placement is "area"'
    if channel.fading != "correlated":
        yield ["channel.min_speed_m_per_s"], f'channel.fading is "{channel.fading}"'
    if channel.fading == "none":
        yield ["channel.rician_k_db", "channel.subbands"], 'channel.fading is "none"'
    if nr := scenario.nr:
        if "S" not in (nr.tdd or ""):
            yield ["nr.special"], "nr.tdd has no S slot"
        if nr.csi == "perfect":
            yield ["nr.csi_period_ms", "nr.csi_delay_ms"], 'nr.csi is "perfect"'
        if nr.mcs != "adaptive":
            yield ["nr.target_bler"], "nr.mcs is fixed"
    if channel.path_loss == "paper":
        unused = ["channel.station_height_m", "channel.user_height_m"]
        unused += ["channel.carrier_ghz"] * (channel.fading != "correlated")
        unused += ["channel.decorrelation_m"] * (not channel.shadowing_db)
        yield unused, 'channel.path_loss is "paper"'
    if scenario.traffic.model == "replay" and not scenario.classes:
        yield ["traffic.rate_per_s"], "a replay has its file's rate"
    for table in ("traffic", "qos") if scenario.classes else ():
        in_all = set.intersection(*(set(getattr(c, table)) for c in scenario.classes.values()))
        yield [f"{table}.{name}" for name in sorted(in_all)], "every class has its own"
