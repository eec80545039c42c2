"""A frame as a learning agent observes it, and an agent's action as an allocation."""

import math
from collections.abc import Callable
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from urllcsim.base.errors import did_you_mean
from urllcsim.scenarios import InputError, Scenario
from urllcsim.scenarios.limits import MAX_USERS
from urllcsim.scenarios.movement import peak_users

from .allocator import FrameAllocator
from .channel import Channel
from .link.budget import rounded_down, rounded_up
from .mac.answers import Allocation, Frame
from .mac.policy import Queue
from .scheduler import Scheduler

if TYPE_CHECKING:
    from gymnasium import Space

ACTIONS = "order", "shares"

_POWER_RANGE = 4.0  # an action of 1 asks for this many times the even power a hertz
_CEILINGS = {"mask": 1, "gain": 1, "fading": 100, "backlog": 1e9, "slack": 1, "need": 100}


class PolicyAllocator(FrameAllocator):
    """Runs `policy`, a function from an observation to an action, as an allocator.

    `CellEnv` observes and acts through this same class, so a policy does in a run just what it
    did in training. Override a space and its method for observations or actions of your own.
    """

    order_matters = True
    policy: Callable[[Any], Any] | None
    max_users: int
    action: str

    def __init__(
        self,
        scenario: Scenario,
        policy: Callable[[Any], Any] | None = None,
        max_users: int | None = None,
        action: str = "order",
    ) -> None:
        super().__init__(scenario)
        if action not in ACTIONS:
            raise InputError(f"There is no action {action}. {did_you_mean(str(action), ACTIONS)}")
        max_users = _room_for(scenario) if max_users is None else max_users
        if not (isinstance(max_users, Integral) and 1 <= max_users <= 2 * MAX_USERS):
            raise InputError(f"max_users = {max_users!r} should be from 1 to {2 * MAX_USERS:,}")
        self.policy, self.max_users, self.action = policy, int(max_users), action
        self._action_shape: tuple[int, ...] = (2, max_users) if action == "shares" else (max_users,)
        self._ceilings: dict[str, float] = _CEILINGS | ({"free": 1} if scenario.nr else {})
        self._gain_range: tuple[float, float] = Channel(scenario).gain_range
        self._by_deadline: Scheduler = _ByDeadline(scenario)
        self._sized: tuple[np.ndarray | None, float] = None, math.nan
        self._needed: tuple[Frame | None, np.ndarray] = None, np.empty(0)

    def reset(self) -> None:
        self._by_deadline.reset()

    @property
    def observation_space(self) -> "Space[Any]":
        from gymnasium import spaces

        shape = (self.max_users,)
        return spaces.Dict(
            {key: spaces.Box(0, high, shape) for key, high in self._ceilings.items()}
        )

    @property
    def action_space(self) -> "Space[Any]":
        from gymnasium import spaces

        return spaces.Box(-1, 1, self._action_shape)

    def observe(self, frame: Frame) -> Any:
        """Arrays of `max_users`: the users present in the order of joining, and then zeros."""
        users, scenario = len(frame.gain), self.link.scenario
        if users > self.max_users:
            raise InputError(
                f"{users} users are in the cell in frame {frame.index}, but the policy has room "
                f"for {self.max_users}; train it with a larger max_users"
            )
        edge, nearest = self._gain_range
        seen = {
            "mask": 1.0,
            "gain": np.log(frame.gain / edge) / max(math.log(nearest / edge), 1.0),
            "fading": frame.fading / scenario.cell.antennas,
            "backlog": frame.backlog_bits / self.link.packet_bits,
            "slack": frame.frames_left / scenario.service_frames,
            "need": self.need_hz(frame) / self.band_hz(frame) if users else 0.0,
        }
        if scenario.nr:
            seen["free"] = frame.free_hz / scenario.cell.band_hz
        rows = np.zeros((len(seen), self.max_users), np.float32)
        for row, (key, values) in zip(rows, seen.items(), strict=True):
            row[:users] = np.minimum(np.maximum(values, 0), self._ceilings[key])
        return dict(zip(seen, rows, strict=True))

    def act(self, frame: Frame, action: Any) -> Allocation:
        """The allocation that an action stands for. It keeps to the free band and the power.

        An `order` is a priority for each user, served as by a `Scheduler`. In `shares`, row 0
        asks for 1 + action times `need_hz`, and row 1 for 4 ** action times the even power.
        """
        action = np.asarray(action, float)
        if action.shape != self._action_shape:
            raise InputError(
                f"With action={self.action!r} and max_users={self.max_users}, an action needs "
                f"shape {self._action_shape}, not {action.shape}"
            )
        action = action[..., : len(frame.gain)]
        if np.isnan(action).any():
            raise InputError(f"The action for frame {frame.index} holds NaN")
        band_hz, need_hz = self.band_hz(frame), self.need_hz(frame)
        free_hz, boost = min(band_hz, frame.free_hz), 1.0
        if self.action == "order":
            order, ahead_hz = np.argsort(-action, kind="stable"), np.zeros(len(action))
            ahead_hz[order[1:]] = need_hz[order[:-1]].cumsum()
            share_hz = np.minimum(need_hz, np.maximum(free_hz - ahead_hz, 0))
        else:
            more_band, more_power = action.clip(-1, 1)
            share_hz, boost = _within((1 + more_band) * need_hz, free_hz), _POWER_RANGE**more_power
        bandwidth_hz = self._less_control(frame, share_hz)
        power_share = _within(bandwidth_hz / band_hz * boost, 1.0)
        return Allocation(bandwidth_hz, power_share * self.scenario.cell.max_power_w)

    def allocate(self, frame: Frame) -> Allocation:
        if self.policy is None:
            raise InputError(f"{type(self).__name__} was given no policy to run")
        return self.act(frame, self.policy(self.observe(frame)))

    def band_hz(self, frame: Frame) -> float:
        """`cell.bandwidth_mhz`, or else the band that `edf` needs for these users."""
        if self._sized[0] is not frame.gain:
            self._sized = frame.gain, self._by_deadline.band_hz(frame.gain)
        return self._sized[1]

    def need_hz(self, frame: Frame) -> np.ndarray:
        """The bandwidth that empties each queue, control included, at the even power a hertz."""
        if self._needed[0] is not frame:
            need_hz = self.link.bandwidth_for_bits(frame.backlog_bits, *self._channel(frame))
            if self.scenario.nr:  # grants share the PRBs of their control, so it is not rounded up
                data_hz = self._less_control(frame, need_hz)
                need_hz = data_hz + (data_hz > 0) * self.link.control_hz(*self._channel(frame))
            self._needed = frame, rounded_up(need_hz, self.scenario.cell.resource_block_hz)
        return self._needed[1]

    def _less_control(self, frame: Frame, share_hz: np.ndarray) -> np.ndarray:
        """On the NR link, the whole PRBs of each share that its control leaves for data."""
        if (nr := self.scenario.nr) is None:
            return share_hz
        data_hz = share_hz - self.link.control_hz(*self._channel(frame))
        return rounded_down(data_hz.clip(0), nr.prb_hz)

    def _channel(self, frame: Frame) -> tuple[np.ndarray, np.ndarray, float, np.ndarray | None]:
        power_w_per_hz = self.scenario.cell.max_power_w / self.band_hz(frame)
        return frame.gain, frame.fading, power_w_per_hz, frame.csi


class _ByDeadline(Scheduler):
    serves_by_deadline = True

    def priority(self, queue: Queue) -> float:
        return -queue.frames_left


def _within(shares: np.ndarray, most: float) -> np.ndarray:
    total = shares.sum()
    return shares * (most / total) if total > most else shares


def _room_for(scenario: Scenario) -> int:
    """A number of users that the cell does not exceed, whatever the seed."""
    peak = peak_users(scenario)
    if scenario.users.entry_corners:  # K is Poisson, and this lies six deviations out
        return math.ceil(peak + 6 * math.sqrt(peak) + 6)
    return max(peak, 1)
