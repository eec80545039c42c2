"""What the step counts: running sums for each user, and a log of packets for each thread."""

from typing import NamedTuple, Protocol

import numpy as np

from ..mac.queues import Record
from ..numerics.compiling import inlined, with_methods
from ..numerics.draws import uniform

PACKET_FATES = ("delivered", "late", "corrupted", "abandoned", "pending")
LATE, CORRUPTED = 1, 2

COUNTED = ("user_frames", "generated", *PACKET_FATES)
MEASURED = (
    "unserved_frames",
    "expected_packets",  # the exact measure: arrivals at the mean rate,
    "expected_lost",  # and the stationary loss of them
    "exact_met_frames",
    "formula_met_frames",
    "unsettled_frames",  # within a deadline of a change that the exact measure cannot follow
    "unsettled_lost",  # how far that can put its losses out
)
"""The sums that observers keep. They are NaN in a run where no observer finds them valid."""

_SUMMED = ("bandwidth_hz_frames", "power_w_frames", "distance_m_frames")
_NR = (
    "blocks",
    "failed_blocks",  # at their first transmission
    "retransmissions",
    "unreachable_frames",  # deadlines that passed while a grant's control would fill the carrier
)
TALLIES = (*COUNTED, *_SUMMED, *_NR, *MEASURED)
TALLY = np.dtype([(name, "f8") for name in TALLIES])
"""Running sums, which add up over users and over time."""

BATCH_SUMS = ("batches", "lost_squared", "lost_by_judged", "judged_squared")
"""Sums over a run's batches of time, from which the burstiness of a user's losses is estimated."""
BATCH_TALLY = np.dtype([(name, "f8") for name in (*BATCH_SUMS, "lost_before", "judged_before")])

LOSS = np.dtype([(name, "i8") for name in ("lost_frame", "user", "entered_frame", "fate")])
TOTALS = np.dtype(
    [("losses", "i8"), ("losses_per_user", "i8"), ("peak_hz", "f8"), ("scaled_frames", "i8")]
)


class Fate(NamedTuple):
    """What became of one packet."""

    entered_frame: int
    frame: int
    """In which it was delivered or lost."""
    latency_bin: int
    queued_frames: int
    """From entering until its last bit was first sent."""
    late: bool
    damaged: float
    unhurried: bool
    """NR: each of its blocks went at once, or was chosen to meet its target."""


class Outcomes(Protocol):
    """How what becomes of packets is added up. It is a NamedTuple, decorated `with_methods`."""

    def damage(self, damaged: float, block_error: float, key: int, counter: int) -> float:
        """The chance that a packet is damaged, after one more block that may fail."""

    def settle(self, user: Record, tally: Record, fate: Fate) -> None:
        """Add a packet that has been delivered or lost."""


@with_methods
class Log(NamedTuple):
    """The `Outcomes` of a run: a draw decides each block, and each packet counts once."""

    latency: np.ndarray
    """Packets delivered, by class and by bin of latency."""
    losses: np.ndarray
    """`LOSS` records: of each user, the first `losses_per_user`."""
    totals: np.ndarray
    """One `TOTALS` record."""

    def damage(self, damaged: float, block_error: float, key: int, counter: int) -> float:
        return 1.0 if block_fails(block_error, key, counter) else damaged

    def settle(self, user: Record, tally: Record, fate: Fate) -> None:
        late = fate.late
        if not (late or fate.damaged):
            tally.delivered += 1
            self.latency[np.uint64(user.user_class), np.uint64(fate.latency_bin)] += 1
            return
        tally.late += late
        tally.corrupted += not late
        totals = self.totals[0]
        if tally.late + tally.corrupted <= totals.losses_per_user:
            loss, totals.losses = self.losses[totals.losses], totals.losses + 1
            loss.lost_frame, loss.user, loss.entered_frame = fate.frame, user.id, fate.entered_frame
            loss.fate = LATE if late else CORRUPTED


def as_matrix(tallies: np.ndarray) -> np.ndarray:
    """A view with a column for each of `TALLIES`."""
    return tallies.view(np.float64).reshape(len(tallies), len(TALLIES))


@inlined
def block_fails(block_error: float, key: int, counter: int) -> bool:
    return uniform(key, counter) < block_error


@inlined
def tally_presence(tally: Record, distance_m: float, frames: int) -> None:
    tally.user_frames += frames
    tally.distance_m_frames += frames * distance_m


@inlined
def tally_grant(tally: Record, grant: Record, frames: int) -> None:
    tally.bandwidth_hz_frames += frames * grant.bandwidth_hz
    tally.power_w_frames += frames * grant.power_w


@inlined
def tally_band(log: Log, total_hz: float, scaled_frames: int) -> None:
    log.totals[0].peak_hz = max(log.totals[0].peak_hz, total_hz)
    log.totals[0].scaled_frames += scaled_frames
