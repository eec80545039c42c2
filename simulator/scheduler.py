"""Schedulers: the base shares out a band and the power, and a policy gives only the order."""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np

from urllcsim.base.errors import blaming
from urllcsim.scenarios import InputError

from .allocator import FrameAllocator
from .link.budget import rounded_down
from .link.rate import q_inverse
from .mac.answers import LEAST_BLOCK_ERROR, Allocation, Frame
from .mac.policy import Policy, Queue
from .mac.priority import Constants, compile_priority, constants_of
from .mac.sharing import SharedBand, new_reports, share_band
from .numerics.compiling import call
from .radio import AirInterface, air_interface
from .sizing.band_bound import BandBound
from .sizing.band_search import BandSearch

_RESIZE_AFTER_NEPERS = 0.05  # of the mean gain; it moves the band by under 1%


class Scheduler(FrameAllocator):
    """Gives each queue in turn the bandwidth that empties it, until the band is used up.

    Power is spread evenly over the band. A subclass supplies `priority`, which Numba compiles.
    """

    serves_by_deadline = False
    """True if the order is by deadline, which lets a narrower band meet the target."""

    _constants: Constants
    _band: SharedBand | None = None
    _sized_for: tuple[np.ndarray, np.ndarray, float] = np.empty(0), np.empty(0), math.inf
    """The ids and gains that `_band` is for, and the mean ln gain that it was sized for."""
    _search: BandSearch | None = None
    _fell_short = _is_fresh_copy = False

    def __new__(cls, *positional: Any, **parameters: Any) -> Self:
        self = super().__new__(cls, *positional, **parameters)
        self._constants = constants_of(self)
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_is_fresh_copy": True}  # a fork may be given other parameters

    @abstractmethod
    def priority(self, queue: Queue) -> float:
        """The highest is served first; ties go to the user who joined first.

        Of `self` it may read numbers and arrays, as they are when a run starts. It may also be a
        `@staticmethod` of the queue alone.
        """

    target_bler: Callable[[Any, Queue], float] | None = None
    """A method like `priority`, for link adaptation of your own. It gives the target BLER of the
    queue's next block, and is called in every frame in which the queue holds packets."""

    def band_hz(self, gain: np.ndarray) -> float:
        """`cell.bandwidth_mhz`, or else the band with which these users meet the target."""
        cell, user_class = self.scenario.cell, self._classes(len(gain))
        if cell.bandwidth_mhz is not None:
            return float(rounded_down(cell.band_hz, cell.resource_block_hz))
        bound_hz = self._bound.band_hz(gain, user_class)
        if bound_hz and self._bound.holds:
            return bound_hz
        self._search = self._search or BandSearch(self.scenario, self.links, self.policy())
        band_hz, meets_target = self._search.find(gain, user_class, bound_hz)
        self._fell_short |= not meets_target
        return band_hz

    def allocate(self, frame: Frame) -> Allocation:
        band = self.shared_band(frame.user_id, frame.gain)
        reports, busy = band.reports, np.asarray(frame.backlog_bits).nonzero()[0]
        reports["frame"], reports["fading"] = frame.index, frame.fading
        reports["backlog_bits"], reports["frames_left"] = frame.backlog_bits, frame.frames_left
        air, free_hz = self._air, band.band_hz
        if frame.free_hz < self.scenario.cell.band_hz:
            free_hz = max(free_hz - (self.scenario.cell.band_hz - frame.free_hz), 0.0)
        known = air.known_from(frame, reports["user_class"])
        if (granted := call(share_band, band, air.radio, known, busy.view(np.uint64), free_hz)) < 0:
            raise self.policy_error(frame.index)
        bandwidth_hz, rows = np.zeros(len(reports)), busy[:granted]
        bandwidth_hz[rows] = reports["granted_hz"][rows]
        bandwidth_hz = air.data_hz(known, bandwidth_hz)
        block_error = reports["block_error"].copy() if band.policy.chooses_blocks else None
        return Allocation(bandwidth_hz, bandwidth_hz * (band.power_w / band.band_hz), block_error)

    def prepare(self) -> None:
        if type(self).reset is Scheduler.reset:  # a reset of its own may set what priority reads
            self.policy()

    def reset(self) -> None:
        self._band, self._search, self._fell_short = None, None, False

    def caveats(self) -> list[str]:
        found = []
        if self.scenario.control.period_ms or self.scenario.control.delay_ms:
            found.append("it grants what the queues held when it was asked, which is now stale")
        if self.target_bler and self.scenario.nr and self.scenario.nr.mcs != "adaptive":
            found.append("its target_bler has no effect, since nr.mcs is fixed")
        return found

    def remarks(self) -> list[str]:
        missed = "it may miss the target: no band was found to meet it, so it took the best one"
        return [missed] * self._fell_short

    def policy(self) -> Policy:
        """`priority` and `target_bler`, compiled."""
        for name, _ in set(constants_of(self)) - set(self._constants):
            raise InputError(
                f"The priority of {type(self).__name__} reads {name}, which has changed since it "
                "was built. Keep a parameter on self, and define priority(self, queue)"
            )
        return compile_priority(self)

    @property
    def runs_compiled(self) -> bool:
        """Whether the step can run it without coming back to `allocate`."""
        control = self.scenario.control
        own_allocate = type(self).allocate is Scheduler.allocate
        return own_allocate and not (control.period_ms or control.delay_ms)

    def shared_band(self, user_id: np.ndarray, gain: np.ndarray) -> SharedBand:
        """The policy, its memory of these users and their band, kept in step with the cell."""
        if self._is_fresh_copy:
            self._band = self._band and self._band._replace(policy=self.policy())
            self._is_fresh_copy = False
        band, (known_id, known_gain, sized_log_gain) = self._band, self._sized_for
        if band and gain is known_gain and user_id is known_id:
            return band
        if not (band and np.array_equal(user_id, known_id)):
            q_inv = np.array([q_inverse(link.target_bler) for link in self.links])
            reports = new_reports(user_id, self._classes(len(gain)), q_inv)
            if band:
                _, now, before = np.intersect1d(user_id, known_id, True, return_indices=True)
                reports[now] = band.reports[before]
            policy = band.policy if band else self.policy()
            band = SharedBand(policy, reports, math.nan, self.scenario.cell.max_power_w)
            sized_log_gain = math.inf
        band.reports["gain"] = gain
        if abs((log_gain := np.log(gain).mean()) - sized_log_gain) > _RESIZE_AFTER_NEPERS:
            with blaming(f"{type(self).__name__}.band_hz failed"):
                band_hz, sized_log_gain = float(self.band_hz(gain)), log_gain
            if not 0 < band_hz <= self.scenario.cell.band_hz * (1 + 1e-9) or math.isinf(band_hz):
                raise InputError(f"{type(self).__name__}.band_hz gave {band_hz}, not a usable band")
            band = band._replace(band_hz=band_hz)
        self._band, self._sized_for = band, (user_id, gain, sized_log_gain)
        return band

    def policy_error(self, frame: int) -> InputError:
        name = type(self).__name__
        fault = f"The priority of {name} raised an error or gave NaN"
        if self.target_bler:
            fault += f", or its target_bler gave none between {LEAST_BLOCK_ERROR} and 0.5,"
        return InputError(f"{fault} in frame {frame}")

    @cached_property
    def _bound(self) -> BandBound:
        return BandBound(self.links, self.serves_by_deadline)

    @cached_property
    def _air(self) -> AirInterface:
        return air_interface(self.scenario)

    def _classes(self, users: int) -> np.ndarray:
        return np.zeros(users, np.int64) if self.user_class is None else self.user_class
