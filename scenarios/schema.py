"""A scenario: its tables together, what follows from them, and whether they fit each other."""

import math
from itertools import pairwise
from typing import Any, Self

from pydantic import (
    Field,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from .keys import Number, Table, as_typed
from .latency_budget import LatencyBudget
from .limits import (
    MAX_ARRIVALS_PER_FRAME,
    MAX_BINS,
    MAX_FRAMES,
    MAX_NR_QUEUE_ROWS,
    MAX_QUEUE_ROWS,
    MAX_SERVICE_FRAMES,
    MAX_USERS,
    MAX_USERS_SEEN,
)
from .nr_keys import IDEAL_ONLY, NrKeys
from .numerology import carrier_prbs
from .tables import (
    NR_BANDWIDTH_MHZ,
    USER_KINDS,
    CellKeys,
    ChannelKeys,
    ControlKeys,
    FrameKeys,
    QosKeys,
    RecordKeys,
    TrafficKeys,
    UserClass,
    UsersKeys,
)

NR_SUBBANDS = 4


class Scenario(Table):
    """What is simulated. Make one with `load_scenario`."""

    name: str = "road"
    """The title of tables and plots. Left out, the file's name."""
    duration_s: Number = Field(default=10.0, gt=0)
    """Simulated time. With a trace it defaults to the trace's length."""
    cell: CellKeys = CellKeys()
    frame: FrameKeys = FrameKeys()
    nr: NrKeys | None = None
    traffic: TrafficKeys = TrafficKeys()
    qos: QosKeys = QosKeys()
    users: UsersKeys = UsersKeys()
    channel: ChannelKeys = ChannelKeys()
    control: ControlKeys = ControlKeys()
    record: RecordKeys = RecordKeys()
    classes: dict[str, UserClass] = Field(default_factory=dict, max_length=64)

    @property
    def frames(self) -> int:
        return max(1, self.frame.count(self.duration_s))

    @property
    def update_frames(self) -> int:
        return max(1, self.frame.count(self.users.update_ms / 1e3))

    @property
    def packets_per_frame(self) -> float:
        return self.traffic.rate_per_s * self.frame.duration_s

    @property
    def wait_frames(self) -> int:
        """Frames that a packet may spend waiting for its first frame to start."""
        return int(self.traffic.timing == "continuous")

    @property
    def service_frames(self) -> int:
        """Frames in which a packet can be sent and still be decoded in time.

        Under NR, a packet that waits longer than `slack_frames` for its first TTI has one fewer.
        """
        if budget := self._budget:
            return budget.service_ttis
        before_decoding = as_typed(self.qos.deadline_ms) - as_typed(self.qos.decoding_ms)
        return before_decoding // as_typed(self.frame.duration_ms) - self.wait_frames

    @property
    def slack_frames(self) -> float:
        """NR: the longest wait from ready to the first TTI that leaves all service frames."""
        return float(budget.window - budget.service_ttis) if (budget := self._budget) else 0.0

    @property
    def processing_frames(self) -> float:
        """The part of every latency that is neither waiting nor sending."""
        if budget := self._budget:
            return float(budget.processing)
        return float(as_typed(self.qos.decoding_ms) / as_typed(self.frame.duration_ms))

    @property
    def ready_frames(self) -> float:
        """NR: from a packet's arrival until it can be sent."""
        return float(budget.ready) if (budget := self._budget) else 0.0

    @property
    def aligned_wait_frames(self) -> float:
        """NR: from ready to the next TTI, for a packet that arrives as a TTI starts."""
        return float(budget.aligned_wait) if (budget := self._budget) else 0.0

    @property
    def latency_steps(self) -> int:
        """Latency bins in a frame. The longest deadline sets it for all classes."""
        if self.nr is None:
            return 1
        budgets = (own._budget for own in (self, *self.by_class().values()))
        return min(budget.latency_steps for budget in budgets if budget)

    @property
    def latency_bins(self) -> int:
        return self.latency_bins_of(self)

    def latency_bins_of(self, own: "Scenario") -> int:
        """The bins, at this scenario's `latency_steps`, up to the deadline of one class."""
        budget = own._budget
        return budget.latency_bins(self.latency_steps) if budget else own.service_frames

    @property
    def _budget(self) -> LatencyBudget | None:
        aligned = self.traffic.timing == "frame-aligned"
        return LatencyBudget(self.nr, self.qos.deadline_ms, aligned) if self.nr else None

    @property
    def carrier_prbs(self) -> int:
        """Zero on the ideal link, which has no PRBs."""
        if self.nr is None:
            return 0
        return carrier_prbs(self.nr.subcarrier_khz, self.cell.bandwidth_mhz or NR_BANDWIDTH_MHZ)

    @property
    def subbands(self) -> int:
        return (self.channel.subbands or NR_SUBBANDS) if self.nr else 1

    @property
    def link_name(self) -> str:
        return f"NR link, {self.nr.summary}, {self.carrier_prbs} PRBs" if self.nr else "ideal link"

    @property
    def road_lengths_m(self) -> list[float]:
        """The length of each road inside the cell."""
        radius_m = self.cell.radius_m
        return [2 * math.sqrt(max(0, radius_m**2 - side_m**2)) for side_m in self.users.roads_m]

    @property
    def control_period_frames(self) -> int:
        return max(1, self.frame.count(self.control.period_ms / 1e3))

    @property
    def replays(self) -> bool:
        """Whether any user's packets come from a file."""
        return bool(self.traffic.file or any(c.traffic.get("file") for c in self.classes.values()))

    def by_class(self) -> dict[str, "Scenario"]:
        """For each class, the scenario in which all users are of it; without any, just `all`."""
        return {name: self.of_class(name) for name in self.classes} or {"all": self}

    def of_class(self, name: str) -> "Scenario":
        own, shared = self.classes[name], self.traffic
        traffic = shared.model_dump(exclude_defaults=True)
        if str(own.traffic.get("model", shared.model)).lower() != shared.model:
            traffic = shared.model_dump(include={"rate_per_s", "timing"})
        if shared.given("packet_bytes") or shared.packet_bytes != TrafficKeys().packet_bytes:
            traffic["packet_bytes"] = shared.packet_bytes
        qos = self.qos.model_dump(exclude_defaults=True) | own.qos
        tables = {"traffic": traffic | own.traffic, "qos": qos, "classes": {}}
        return Scenario.model_validate(dict(self) | tables)

    @model_serializer(mode="wrap")
    def _leave_out_what_follows(
        self, dump: SerializerFunctionWrapHandler, info: SerializationInfo
    ) -> Any:
        """A dump lacks the keys that would come back as given, and clash with what they follow."""
        keys = dump(self)
        if self.nr:
            keys.pop("frame", None)
            for table, name in IDEAL_ONLY:
                keys.get(table, {}).pop(name, None)
        if self.cell.noise_figure_db is not None:
            keys.get("cell", {}).pop("noise_dbm_per_hz", None)
        if self.replays and not self.traffic.given("packet_bytes") and keys.get("traffic"):
            keys["traffic"]["packet_bytes"] = None
            if info.exclude_none:
                del keys["traffic"]["packet_bytes"]
        return keys

    @model_validator(mode="after")
    def _fill_in_the_link(self) -> Self:
        nr, channel = self.nr, self.channel
        if nr is None:
            if channel.subbands is not None:
                raise ValueError("channel.subbands needs the NR link; add [nr], or leave it out")
            return self
        tti = FrameKeys(duration_ms=float(nr.tti_ms), data_ms=1e3 * nr.elements_per_prb / nr.prb_hz)
        for (table, name), advice in IDEAL_ONLY.items():
            if (own := getattr(self, table)) != tti and own.off_default(name):
                raise ValueError(f"{table}.{name} does not go with [nr]; {advice}")
        if not channel.given("fading"):
            channel = channel.filled_in("fading", "correlated")
        vars(self).update(frame=tti, cell=self.cell.as_carrier(nr), channel=channel)
        if self.subbands > self.carrier_prbs:
            raise ValueError(
                f"channel.subbands = {self.subbands} is more than the carrier's PRBs; "
                f"set at most {self.carrier_prbs}"
            )
        return self

    @model_validator(mode="after")
    def _deadline_and_traffic_fit(self) -> Self:
        if budget := self._budget:
            budget.check()
        elif self.service_frames < 1:
            least_ms = self.qos.decoding_ms + (1 + self.wait_frames) * self.frame.duration_ms
            raise ValueError(
                f"qos.deadline_ms = {self.qos.deadline_ms:g} leaves no frame to send a packet in; "
                f"it must be at least {least_ms:g}"
            )
        _at_most(MAX_SERVICE_FRAMES, self.service_frames, "service frames", "qos.deadline_ms")
        per_frame = self.packets_per_frame
        _at_most(MAX_ARRIVALS_PER_FRAME, per_frame, "arrivals a frame", "traffic.rate_per_s")
        _at_most(MAX_FRAMES, self.duration_s / self.frame.duration_s, "frames", "duration_s")
        if self.record.every_ms:
            bins = self.duration_s * 1e3 / max(self.record.every_ms, self.frame.duration_ms)
            _at_most(MAX_BINS, bins, "bins", "record.every_ms")
        return self

    @model_validator(mode="after")
    def _users_fit(self) -> Self:
        users, radius_m = self.users, self.cell.radius_m
        if users.distances_m and max(users.distances_m) > radius_m:
            raise ValueError(
                f"users.distances_m has {max(users.distances_m):g}, "
                f"outside cell.radius_m = {radius_m:g}"
            )
        for point_m in users.positions_m or ():
            if math.hypot(*point_m) > radius_m:
                raise ValueError(
                    f"users.positions_m has {list(point_m)}, {math.hypot(*point_m):g} m from the "
                    f"station and outside cell.radius_m = {radius_m:g}"
                )
        if users.on_roads and not all(self.road_lengths_m):
            raise ValueError(
                f"a road of users.roads_m = {list(users.roads_m)} misses the cell, "
                f"whose cell.radius_m is {radius_m:g}"
            )
        counts = [count for _, count in users.steps or ()]
        at_once: float = max([users.count or 0, len(users.given_points_m), *counts])
        seen: float = sum(max(0, after - before) for before, after in pairwise([0, *counts]))
        if users.entry_corners:
            peak_per_s = max(rate for _, rate in users.entry_corners)
            at_once = peak_per_s * max(self.road_lengths_m) / users.speed_m_per_s
            seen = peak_per_s * self.duration_s
        key = next(f"users.{kind}" for kind in USER_KINDS if getattr(users, kind) is not None)
        _at_most(MAX_USERS, at_once, "users at once", key)
        _at_most(MAX_USERS_SEEN, seen, "users in all", key)
        most_rows = MAX_NR_QUEUE_ROWS if self.nr else MAX_QUEUE_ROWS
        _at_most(most_rows, at_once * self.service_frames, "users x service frames", key)
        return self


def _at_most(limit: int, amount: float, what: str, key: str) -> None:
    if amount > limit:
        raise ValueError(f"{key} gives {amount:,.12g} {what}; the limit is {limit:,}")
