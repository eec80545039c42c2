"""What one allocator's run leaves behind: counts and sums, not yet turned into measures."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from urllcsim.scenarios import Scenario

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Run:
    """Three tables hold the sums named in `TALLIES`; NaN where a measure does not hold."""

    scenario: Scenario
    seed: int
    users: "DataFrame"
    """A row for each user seen."""
    trace: "DataFrame"
    """A row for each bin of time."""
    batches: "DataFrame"
    """A row for each class in each batch: a stretch long enough to hold a burst of losses."""
    latency: "DataFrame"
    """Packets delivered, by class and latency."""
    losses: "DataFrame"
    """The earliest lost packets."""
    notes: tuple[str, ...]
    """What a reader of the numbers should know."""
    wall_s: float
    estimated: Any = None
    """The `Estimated` losses, if they were asked for and the exact measure does not hold."""
