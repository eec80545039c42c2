"""The scenario keys that a training depends on, which decide whether stored weights fit."""

from typing import Any

from urllcsim.base.cache import digest
from urllcsim.scenarios import Scenario
from urllcsim.scenarios.idle_keys import idle_keys
from urllcsim.simulator.sizing.nr_curve import sizing_speed_m_per_s

Physics = dict[str, Any]

_TRAINED_FOR: dict[str, Any] = {
    "cell": {"radius_m", "max_power_dbm", "antennas"},
    "frame": True,
    "nr": True,
    "traffic": True,
    "qos": True,
    "channel": True,
    "users": {"roads_m"},
}


def physics_of(scenario: Scenario) -> Physics:
    """The dotted keys that can change a training, with their values."""
    tables = scenario.model_dump(mode="json", include=_TRAINED_FOR)
    tables["cell"]["noise_dbm_per_hz"] = scenario.cell.noise_density_dbm_per_hz
    if scenario.nr:
        tables["nr"]["capability"] = scenario.nr.ue_capability
        tables["channel"]["subbands"] = scenario.subbands
    else:
        del tables["nr"], tables["channel"]["subbands"]
    if scenario.traffic.file:
        tables["traffic"]["file"] = digest(scenario.traffic.file.read_bytes())
    keys = {f"{name}.{key}": value for name in tables for key, value in tables[name].items()}
    # Users never move in a training, so it does not matter how fast their shadowing changes.
    keys = without(keys, "channel.decorrelation_m", *dict(idle_keys(scenario)))
    return keys | ({"users.placement": "area"} if scenario.users.placement == "area" else {})


def gain_physics_of(scenario: Scenario) -> Physics:
    """The same for a network that reads gains, to which fading matters only as links are sized."""
    if scenario.channel.fading == "none":
        return physics_of(scenario)
    channel = scenario.channel.model_copy(update={"fading": "independent"})
    if channel == scenario.channel or scenario.qos.design_loss != "auto":
        return physics_of(scenario.model_copy(update={"channel": channel}))
    return physics_of(scenario) | {"channel.min_speed_m_per_s": sizing_speed_m_per_s(scenario)}


def without(physics: Physics, *keys: str) -> Physics:
    return {key: value for key, value in physics.items() if key not in keys}


def off_default(physics: Physics) -> Physics:
    """What a cache is keyed by, so that a key which a later version adds changes nothing."""
    defaults = physics_of(Scenario())
    return {key: value for key, value in physics.items() if value != defaults.get(key)}


def differences(trained_for: Physics, wanted: Physics) -> str:
    """In words; empty if there are none. A key that `trained_for` lacks was at its default."""
    if _link(trained_for) != _link(wanted):
        return f"the {_link(trained_for)} link, not the {_link(wanted)} link"
    had = physics_of(Scenario()) | {"users.placement": "road"} | trained_for
    if "users.placement" in trained_for:
        wanted = {"users.placement": "road"} | wanted
    return "; ".join(
        f"{key} = {had.get(key)}, not {value}"
        for key, value in wanted.items()
        if had.get(key) != value
    )


def _link(physics: Physics) -> str:
    return "NR" if "nr.symbols" in physics else "ideal"
