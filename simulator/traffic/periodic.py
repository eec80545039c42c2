"""One packet in every period, at a phase of the user's own, each delayed by its jitter."""

import math

import numpy as np

from urllcsim.scenarios import Scenario

from ..numerics.compiling import kernel
from ..numerics.draws import ARRIVALS, SOURCE, stream, uniform
from ..numerics.model import Replica, Users, fresh_keys
from .model import NO_WAITS, TrafficModel, add_packet


class Periodic(TrafficModel):
    has_instants = True

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        self.period_frames = 1 / self.packets_per_frame
        self.jitter_frames = scenario.traffic.jitter_ms / scenario.frame.duration_ms
        self._law = self.period_frames, self.jitter_frames

    def draw(self, users: Users, first_frame: int, out: np.ndarray) -> None:
        _draw_periodic(users.rows, users.keys, users.keys, first_frame, out, NO_WAITS, *self._law)

    def draw_waits(self, users: Users, first_frame: int, out: np.ndarray) -> None:
        packets = np.empty(out.shape[:2], self.dtype)
        _draw_periodic(users.rows, users.keys, users.keys, first_frame, packets, out, *self._law)

    def replica(
        self,
        keys: np.ndarray,
        speeds_m_per_s: np.ndarray,
        frames: range,
        focus: slice,
        rng: np.random.Generator,
    ) -> Replica:
        """The same phases, with other jitter."""
        rows, packets = np.arange(len(keys)), np.empty((len(keys), len(frames)), self.dtype)
        jitter_keys, waits = fresh_keys(rng, len(keys)), np.zeros((*packets.shape, 2))
        _draw_periodic(rows, keys, jitter_keys, frames.start, packets, waits, *self._law)
        return Replica(packets, waits=waits)


@kernel
def _draw_periodic(
    rows: np.ndarray,
    keys: np.ndarray,
    jitter_keys: np.ndarray,
    first_frame: int,
    out: np.ndarray,
    waits: np.ndarray,
    period: float,
    jitter: float,
) -> None:
    for row in rows:
        phase, delays = uniform(stream(keys[row], SOURCE), 0), stream(jitter_keys[row], ARRIVALS)
        packets = out[row]
        packets[:] = 0
        first = math.floor((first_frame - jitter) / period - phase)
        for packet in range(first, math.ceil((first_frame + len(packets)) / period - phase) + 1):
            due = (packet + phase) * period + jitter * uniform(delays, packet)
            t = math.floor(due) - first_frame
            if 0 <= t < len(packets):
                add_packet(out, waits, row, t, first_frame + t + 1 - due)
