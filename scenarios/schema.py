"""Every scenario key but those of `[nr]`, with its meaning, default and range, as in the docs."""

import math
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    PrivateAttr,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from .keys import Amount, AnyCase, Number, Point, Table, Whole, as_typed
from .latency_budget import LatencyBudget
from .nr_keys import IDEAL_ONLY, NrKeys
from .numerology import carrier_prbs, prb_hz

MAX_USERS = 20_000
MAX_USERS_SEEN = 1_000_000
MAX_SERVICE_FRAMES = 2_000
MAX_QUEUE_ROWS = 10_000_000
MAX_NR_QUEUE_ROWS = 1_000_000
MAX_ARRIVALS_PER_FRAME = 1_000
MAX_JITTER_PERIODS = 100
MAX_FRAMES = 2**40
MAX_BINS = 1_000_000
MAX_PACKET_BYTES = 1_000_000
THERMAL_DBM_PER_HZ = -174.0
NR_BANDWIDTH_MHZ = 20.0
NR_SUBBANDS = 4

TrafficModelName = Literal["poisson", "periodic", "bursts", "replay"]
FadingModelName = Literal["independent", "correlated", "none"]
USER_KINDS = ("count", "steps", "distances_m", "positions_m", "entries_per_s", "trace")
NOISE_KEYS = ("noise_dbm_per_hz", "noise_figure_db")
TRACE_KEYS = ("columns", "coordinates", "activity", "only", "ticks_per_s", "max_gap_s")
TRAFFIC_MODEL_OF_KEY = {
    "jitter_ms": "periodic",
    **dict.fromkeys(["on_ms", "off_ms"], "bursts"),
    **dict.fromkeys(["file", "columns", "only", "ticks_per_s"], "replay"),
}


Count = Annotated[Whole, Field(ge=0, le=MAX_USERS)]
Column = str | Annotated[Whole, Field(ge=1)]
ColumnChoice = Column | tuple[Column, ...]
Selection = dict[str, str | int | tuple[str | int, ...]]


def _one_column_each(table: str, columns: dict[Any, Any] | None, joinable: str) -> None:
    for key, chosen in (columns or {}).items():
        if key != joinable and isinstance(chosen, tuple) and len(chosen) > 1:
            raise ValueError(
                f"{table}.columns.{key} takes one column; only {joinable} takes several"
            )


class CellKeys(Table):
    radius_m: Number = Field(default=250.0, gt=0, le=1e5)
    """Users within this distance of the base station are in the cell."""
    max_power_dbm: Number = Field(default=43.0, ge=-50, le=100)
    """The power that all users share."""
    antennas: Whole = Field(default=8, ge=1, le=1024)
    """Antennas at the base station."""
    noise_dbm_per_hz: Number = Field(default=-173.0, ge=-220, le=-100)
    """Noise density at the user."""
    noise_figure_db: Number | None = Field(default=None, ge=0, le=50)
    """The user's noise figure, over -174 dBm/Hz, in place of `noise_dbm_per_hz`."""
    bandwidth_mhz: Number | None = Field(default=None, ge=1e-3, le=1e5)
    """The band. Larger requests are scaled down to it. Left out, no limit, or 20 under NR."""
    resource_block_khz: Number | None = Field(default=None, ge=1, le=1e5)
    """Bandwidth is handed out in whole blocks of this size. Left out, in any amount."""
    position_m: Point | None = None
    """The station's x and y in a trace. Left out, 50 m to the side of its traffic."""
    position_lonlat: Point | None = None
    """The station's longitude and latitude, for a trace in degrees."""
    _subcarrier_khz: int | None = PrivateAttr(default=None)

    @property
    def max_power_w(self) -> float:
        return 10 ** (self.max_power_dbm / 10 - 3)

    @property
    def noise_density_dbm_per_hz(self) -> float:
        """From whichever of the two keys gives it."""
        figure_db = self.noise_figure_db
        return self.noise_dbm_per_hz if figure_db is None else THERMAL_DBM_PER_HZ + figure_db

    @property
    def noise_w_per_hz(self) -> float:
        return 10 ** (self.noise_density_dbm_per_hz / 10 - 3)

    @property
    def band_hz(self) -> float:
        """What can be handed out: of an NR carrier, the PRBs without the guard bands."""
        if self.bandwidth_mhz is None:
            return math.inf
        if khz := self._subcarrier_khz:
            return carrier_prbs(khz, self.bandwidth_mhz) * prb_hz(khz)
        return self.bandwidth_mhz * 1e6

    @property
    def resource_block_hz(self) -> float:
        """Zero where bandwidth is continuous."""
        return (self.resource_block_khz or 0.0) * 1e3

    def as_carrier(self, nr: NrKeys) -> Self:
        """This cell, with its band as an NR carrier."""
        unset = self.bandwidth_mhz is None
        cell = self.filled_in("bandwidth_mhz", NR_BANDWIDTH_MHZ) if unset else self.model_copy()
        cell._subcarrier_khz = nr.subcarrier_khz
        return cell

    @model_validator(mode="after")
    def _has_one_noise(self) -> Self:
        if self.noise_figure_db is not None and self.given("noise_dbm_per_hz"):
            raise ValueError(
                "cell.noise_dbm_per_hz and cell.noise_figure_db exclude each other; keep one"
            )
        return self

    @model_validator(mode="after")
    def _holds_a_block(self) -> Self:
        if self.resource_block_hz > self.band_hz:
            raise ValueError("cell.bandwidth_mhz is less than one cell.resource_block_khz")
        return self


class FrameKeys(Table):
    duration_ms: Number = Field(default=0.1, ge=1e-3, le=1e3)
    """The length of a frame."""
    data_ms: Number = Field(default=0.05, ge=1e-4)
    """The part of a frame that carries data. Left out, half of it, or a preset's own share."""

    @property
    def duration_s(self) -> float:
        return self.duration_ms / 1e3

    @property
    def data_s(self) -> float:
        return self.data_ms / 1e3

    def count(self, seconds: float) -> int:
        """The frames in this time, rounded up: also the first frame that starts at or after it."""
        frames = seconds / self.duration_s
        return math.ceil(frames - 1e-7 - 1e-15 * frames)

    @model_validator(mode="after")
    def _data_fits(self) -> Self:
        if not self.given("data_ms") and self.data_ms == FrameKeys.model_fields["data_ms"].default:
            vars(self)["data_ms"] = self.duration_ms / 2
        if self.data_ms > self.duration_ms:
            raise ValueError("frame.data_ms must not exceed frame.duration_ms")
        return self


class TrafficKeys(Table):
    model: Annotated[TrafficModelName, AnyCase] = "poisson"
    """How packets arrive."""
    rate_per_s: Number = Field(default=2000.0, ge=1e-3)
    """Packets a second for each user, on average. A replay has its file's rate."""
    packet_bytes: Whole = Field(default=20, ge=1, le=MAX_PACKET_BYTES)
    """The size of a packet. Left out in a replay, each packet has the size that its file gives."""
    timing: Annotated[Literal["continuous", "frame-aligned"], AnyCase] = "continuous"
    """Whether a packet arrives at any instant and waits for the next frame, or as one starts."""
    jitter_ms: Amount = 0.0
    """`periodic`: each packet is delayed by up to this much, uniformly."""
    on_ms: Number = Field(default=10.0, gt=0, le=1e9)
    """`bursts`: the mean length of a burst, in which packets arrive as a Poisson stream."""
    off_ms: Number = Field(default=10.0, gt=0, le=1e9)
    """`bursts`: the mean silence between bursts."""
    file: Path | None = None
    """`replay`: a table of packet times, relative to the scenario file."""
    columns: dict[Literal["time", "gap", "date", "flow", "size"], ColumnChoice] | None = None
    """`replay`: the file's columns by heading or by number from 1, where they are unusual."""
    only: Selection | None = None
    """`replay`: keep the rows that have these values, as in `{Destination = "10.0.0.2"}`."""
    ticks_per_s: Number | None = Field(default=None, ge=1e-6, le=1e15)
    """`replay`: how many of the file's units of time make a second, where no heading says."""
    sizes_from_file: bool = Field(default=False, exclude=True)
    """Not a key: whether a replay leaves out `packet_bytes`. As a field, it counts in `==`."""

    @model_validator(mode="before")
    @classmethod
    def _note_whose_sizes(cls, keys: Any) -> Any:
        if not isinstance(keys, dict):
            return keys
        keys = {k: value for k, value in keys.items() if value is not None or k != "packet_bytes"}
        return keys | {"sizes_from_file": "packet_bytes" not in keys and bool(keys.get("file"))}

    @property
    def packet_bits(self) -> int:
        return 8 * self.packet_bytes

    @model_validator(mode="after")
    def _keys_fit_the_model(self) -> Self:
        if (self.model == "replay") != (self.file is not None):
            raise ValueError('traffic.file and traffic.model = "replay" go together')
        _one_column_each("traffic", self.columns, "flow")
        for key, model in TRAFFIC_MODEL_OF_KEY.items():
            if self.model != model and self.off_default(key):
                raise ValueError(f'traffic.{key} needs traffic.model = "{model}"')
        if self.jitter_ms / 1e3 * self.rate_per_s > MAX_JITTER_PERIODS:
            raise ValueError(f"traffic.jitter_ms must not exceed {MAX_JITTER_PERIODS} periods")
        return self


class QosKeys(Table):
    deadline_ms: Number = Field(default=1.0, gt=0, le=1e9)
    """From a packet's arrival until it must be decoded."""
    decoding_ms: Amount = 0.1
    """The part of the deadline that decoding takes."""
    max_loss: Number = Field(default=1e-5, ge=1e-12, le=0.5)
    """The target: the share of a user's packets that may be lost."""
    errors: Annotated[Literal["per-block", "per-packet"], AnyCase] = "per-block"
    """Whether a decoding error takes every packet with bits in a block, or one finished packet."""
    design_loss: (
        Annotated[Number, Field(ge=1e-20, le=0.5)] | Annotated[Literal["auto"], AnyCase]
    ) = "auto"
    """The loss put into the sizing formula. `auto` is the largest that really meets the target."""


class UsersKeys(Table):
    count: Whole | None = Field(default=None, ge=1, le=MAX_USERS)
    """This many stand at random. With none of the first six keys, 10."""
    steps: tuple[tuple[Amount, Count], ...] | None = Field(default=None, min_length=1)
    """`[[time_s, count], ...]`: standing users whose number steps. The newest leave first."""
    distances_m: tuple[Amount, ...] | None = Field(default=None, min_length=1, max_length=MAX_USERS)
    """One user stands at each distance."""
    positions_m: tuple[Point, ...] | None = Field(default=None, min_length=1, max_length=MAX_USERS)
    """`[[x, y], ...]`: one user stands at each point. The station is at `[0, 0]`."""
    entries_per_s: Amount | tuple[tuple[Amount, Amount], ...] | None = None
    """Users drive through, entering at this rate, or one with `[[time_s, rate], ...]` corners."""
    trace: Path | None = None
    """Users follow this vehicle trace, relative to the scenario file."""
    placement: Annotated[Literal["road", "area"], AnyCase] = "road"
    """Where the users of `count` and `steps` stand: on the roads, or anywhere in the cell."""
    roads_m: tuple[Number, ...] = Field(default=(50.0,), min_length=1, max_length=100)
    """Where each straight road passes the station; negative is the other side."""
    speed_m_per_s: Number = Field(default=20.0, ge=0.01, le=1e4)
    """The speed of users who drive through."""
    update_ms: Number = Field(default=10.0, gt=0, le=1e9)
    """How often positions move."""
    columns: dict[Literal["time", "date", "id", "x", "y"], ColumnChoice] | None = None
    """A trace's columns by heading or by number from 1, where they are unusual."""
    only: Selection | None = None
    """Keep the trace's rows that have these values, as in `{Location = "us-101"}`."""
    ticks_per_s: Number | None = Field(default=None, ge=1e-6, le=1e15)
    """How many of the trace's units of time make a second, such as a video's frame rate."""
    max_gap_s: Number | None = Field(default=None, gt=0, le=1e12)
    """A vehicle in a table has left after a longer gap. Left out, set by their rate."""
    coordinates: Annotated[Literal["metres", "feet", "lonlat"], AnyCase] | None = None
    """What a trace's x and y are, where the file does not say."""
    activity: Path | None = None
    """The activity file of an ns-2 trace."""

    @model_validator(mode="before")
    @classmethod
    def _ten_by_default(cls, keys: Any) -> Any:
        if isinstance(keys, dict) and all(keys.get(kind) is None for kind in USER_KINDS):
            return {**keys, "count": 10}
        return keys

    @model_validator(mode="after")
    def _one_kind_in_order(self) -> Self:
        _one_column_each("users", self.columns, "id")
        named = [kind for kind in USER_KINDS if getattr(self, kind) is not None]
        if len(named) > 1:
            raise ValueError(f"users.{named[0]} and users.{named[1]} exclude each other; keep one")
        for key, corners in (("steps", self.steps), ("entries_per_s", self.entry_corners)):
            if corners is None:
                continue
            if any(later[0] <= earlier[0] for earlier, later in pairwise(corners)):
                raise ValueError(f"the times in users.{key} must increase")
            if not any(amount for _, amount in corners):
                raise ValueError(f"users.{key} brings nobody into the cell")
        return self

    @property
    def given_points_m(self) -> tuple[tuple[float, float], ...]:
        """The x and y of each user who stands where told."""
        return self.positions_m or tuple((0.0, y_m) for y_m in self.distances_m or ())

    @property
    def on_roads(self) -> bool:
        """Whether users stand or drive on `roads_m`."""
        return bool(self.entry_corners or ((self.count or self.steps) and self.placement == "road"))

    @property
    def entry_corners(self) -> tuple[tuple[float, float], ...] | None:
        rate = self.entries_per_s
        return ((0.0, rate),) if isinstance(rate, float) else rate


PathLoss = Literal[
    "paper", "uma-los", "uma-nlos", "umi-los", "umi-nlos", "inf-los", "inf-sh", "inf-dh"
]


class ChannelKeys(Table):
    path_loss: Annotated[PathLoss, AnyCase] = "paper"
    """35.3 + 37.6 log10(d) dB, or a model of TR 38.901."""
    carrier_ghz: Number = Field(default=3.5, ge=0.5, le=100)
    """The carrier, for TR 38.901 and for correlated fading."""
    station_height_m: Number | None = Field(default=None, gt=1, le=200)
    """For TR 38.901. Left out, the model's own."""
    user_height_m: Number = Field(default=1.5, gt=1, le=22.5)
    """For TR 38.901."""
    shadowing_db: Number | None = Field(default=None, ge=0, le=20)
    """The standard deviation of shadowing. Left out, the model's own; `paper` has none."""
    decorrelation_m: Number | None = Field(default=None, gt=0)
    """The move after which shadowing's correlation is 1/e. Left out, the model's own."""
    rician_k_db: Number | None = Field(default=None, ge=-30, le=30)
    """The Rician factor: direct over scattered power. Left out, fading is Rayleigh."""
    fading: Annotated[FadingModelName, AnyCase] = "independent"
    """Drawn afresh each frame, correlated by speed and carrier (the default under NR), or AWGN."""
    subbands: Whole | None = Field(default=None, ge=1, le=16)
    """NR: equal parts of the carrier that fade independently. Left out, 4."""
    min_speed_m_per_s: Number = Field(default=1.0, gt=0, le=1e4)
    """`correlated`: fading changes at least as if the user moved this fast."""


class ControlKeys(Table):
    period_ms: Amount = 0.0
    """The allocator is asked only this often. At 0, whenever what it sees changes."""
    delay_ms: Amount = 0.0
    """An answer takes effect this long after it was asked for."""


class RecordKeys(Table):
    every_ms: Number | None = Field(default=None, gt=0, le=1e12)
    """The bins of the result over time. Left out, about 1000 of them."""
    max_losses: Whole = Field(default=100_000, ge=0, le=10**7)
    """The table of lost packets keeps this many, the earliest."""
    max_losses_per_user: Whole = Field(default=1000, ge=0, le=10**4)
    """Of which this many for any one user, or two million over the peak K if that is fewer."""


class UserClass(Table):
    share: Number = Field(default=1.0, gt=0, le=1e9)
    """This class's weight among the users, who are assigned to the classes as they join."""
    traffic: dict[str, Any] = Field(default_factory=dict)
    """The `traffic` keys in which this class differs."""
    qos: dict[str, Any] = Field(default_factory=dict)
    """The `qos` keys in which this class differs."""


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
