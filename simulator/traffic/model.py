"""What the engine asks of a kind of traffic."""

from typing import NamedTuple

import numpy as np

from urllcsim.scenarios import Scenario

from ..numerics.compiling import inlined
from ..numerics.model import Model, Users

NO_WAITS = np.empty((0, 0, 2))


class Source(NamedTuple):
    """A Poisson stream that a Markov chain switches on and off. All three are for one frame."""

    packets_when_on: float
    stop_chance: float = 0.0
    start_chance: float = 1.0


class TrafficModel(Model):
    """The arrivals of one class of users. It draws the packets that enter in each frame."""

    dtype = np.int32
    source: Source | None = None
    """Where the model is one, the estimated measure can draw its future afresh in any frame."""
    has_rare_stretches = False
    """Whether a few of its `replica`s may hold most of the losses, so that many are needed."""
    has_instants = False
    """Whether it has `draw_waits`. If not, a packet comes at any instant of its frame alike."""
    burst_frames = 1.0
    """About how long a user's traffic stays heavy once it is."""
    sizes_bits = np.empty(0, np.int64)
    """Where packets differ in size, the table that `size_cycle` points into."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.packets_per_frame = scenario.packets_per_frame
        """The mean for one user."""
        self.packet_bits = scenario.traffic.packet_bits
        """The mean, where they differ."""
        self.most_batches = scenario.service_frames
        """That one queue can hold: one for each frame, and one for each packet of its own size."""

    def draw_waits(self, users: Users, first_frame: int, out: np.ndarray) -> None:
        """In frames with packets, the longest and shortest part of a frame that they waited.

        `out` is by row, by frame and by these two. It may be asked for any frames.
        """
        raise NotImplementedError

    def size_cycle(self, key: int, first_frame: int) -> tuple[int, int, int]:
        """The start and stop of the `sizes_bits` that a user repeats, and where it begins."""
        return 0, 0, 0


@inlined
def add_packet(out: np.ndarray, waits: np.ndarray, row: int, t: int, wait_frames: float) -> None:
    """Count a packet, and note its wait unless `waits` is `NO_WAITS`."""
    if len(waits):
        own, is_first = waits[row, t], out[row, t] == 0
        own[0] = wait_frames if is_first else max(own[0], wait_frames)
        own[1] = wait_frames if is_first else min(own[1], wait_frames)
    out[row, t] += 1
