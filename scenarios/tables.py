"""The keys of every table but `[nr]`, each with its meaning, default and range, as in the docs."""

import math
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    PrivateAttr,
    model_validator,
)

from .keys import Amount, AnyCase, Number, Point, Table, Whole
from .limits import (
    MAX_JITTER_PERIODS,
    MAX_PACKET_BYTES,
    MAX_USERS,
)
from .nr_keys import NrKeys
from .numerology import carrier_prbs, prb_hz

THERMAL_DBM_PER_HZ = -174.0
NR_BANDWIDTH_MHZ = 20.0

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
