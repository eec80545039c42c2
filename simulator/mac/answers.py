"""What an allocator is shown, what it answers, and the one place where an answer is checked."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from urllcsim.base.errors import plugin_failure
from urllcsim.scenarios import InputError

from ..numerics.compiling import lean_kernel

TOLERANCE = 1e-6
"""Relative slack in every test against a threshold, so that a link sized to one passes it."""

LEAST_BLOCK_ERROR = 1e-30


class Allocation(NamedTuple):
    """One value for each user present. A user with no bandwidth or no power is sent nothing."""

    bandwidth_hz: np.ndarray
    power_w: np.ndarray
    block_error: float | np.ndarray | None = None
    """The decoding error that blocks are coded for. Left out, half the design loss."""


class Frame(NamedTuple):
    """What a `FrameAllocator` sees, after the frame's packets have entered. It is read-only."""

    index: int  # type: ignore[assignment]
    user_id: np.ndarray
    gain: np.ndarray
    fading: np.ndarray
    """On the NR link, the mean of the subbands in each user's latest CSI report."""
    backlog_bits: np.ndarray
    frames_left: np.ndarray
    """Service frames left to the oldest packet, this one included; 0 for an empty queue."""
    csi: np.ndarray | None = None
    """NR: a record of what the station knows of each busy user, for `Link.bandwidth_for_bits`."""
    free_hz: float = math.inf
    """NR: the band that retransmissions leave, which is none in an uplink TTI."""


def ask(allocate: Callable[[Any], Any], shown: Any, users: int, who: str, frame: int) -> Allocation:
    """Call an allocator, and copy its answer into arrays of the right shape.

    The values in them are left to `check_values`, or to its two halves in a compiled step.
    """
    try:
        answer = allocate(shown)
    except (Exception, SystemExit) as error:
        raise plugin_failure(f"{who} failed in frame {frame}", error)  # noqa: B904
    return shaped(answer, users, who, frame)


def shaped(answer: Any, users: int, who: str, frame: int) -> Allocation:
    if not isinstance(answer, Allocation):
        raise _broken(who, frame, f"it returned {answer!r:.40}, not an Allocation")
    bandwidth_hz, power_w, block_error = answer
    try:
        bandwidth_hz, power_w = np.array(bandwidth_hz, float), np.array(power_w, float)
        if block_error is not None:
            block_error = np.broadcast_to(np.asarray(block_error, float), users).copy()
    except (TypeError, ValueError, RuntimeError) as error:
        raise _broken(who, frame, f"it must hold one number for each user ({error})") from None
    if not bandwidth_hz.shape == power_w.shape == (users,):
        shapes = f"{bandwidth_hz.shape} and {power_w.shape}"
        raise _broken(who, frame, f"bandwidth_hz and power_w need shape ({users},), not {shapes}")
    if (
        block_error is not None
        and not LEAST_BLOCK_ERROR <= block_error.min() <= block_error.max() <= 0.5
    ):
        raise _broken(who, frame, f"block_error must lie between {LEAST_BLOCK_ERROR} and 0.5")
    return tuple.__new__(Allocation, (bandwidth_hz, power_w, block_error))  # spares a Python call


@lean_kernel
def breaks_a_rule(bandwidth_hz: np.ndarray, power_w: np.ndarray, max_power_w: float) -> bool:
    sound, total_w = True, 0.0
    for k in range(len(power_w)):
        sound &= (bandwidth_hz[k] >= 0) & (bandwidth_hz[k] < np.inf) & (power_w[k] >= 0)
        total_w += power_w[k]
    return not (sound and total_w <= max_power_w * (1 + TOLERANCE))


def check_values(answer: Allocation, max_power_w: float, who: str, frame: int) -> None:
    if breaks_a_rule(answer.bandwidth_hz, answer.power_w, max_power_w):
        raise rule_error(answer, max_power_w, who, frame)


def rule_error(answer: Allocation, max_power_w: float, who: str, frame: int) -> InputError:
    """Say which rule an answer broke."""
    for name, values in (("bandwidth_hz", answer.bandwidth_hz), ("power_w", answer.power_w)):
        for k in np.flatnonzero(~(np.isfinite(values) & (values >= 0))):
            return _broken(
                who, frame, f"{name}[{k}] is {values[k]}; it must be finite and not negative"
            )
    total_w = answer.power_w.sum()
    return _broken(
        who, frame, f"power_w adds up to {total_w:.8g} W, over the budget of {max_power_w:.8g} W"
    )


def _broken(who: str, frame: int, rule: str) -> InputError:
    return InputError(f"{who} gave a bad answer in frame {frame}: {rule}")
