"""On-off bursts: a Poisson stream that a two-state Markov chain switches, frame by frame."""

import math

import numpy as np

from urllcsim.scenarios import InputError, Scenario
from urllcsim.scenarios.limits import MAX_ARRIVALS_PER_FRAME

from ..numerics.compiling import kernel
from ..numerics.draws import ARRIVALS, SOURCE, stream, uniform
from ..numerics.model import Users
from ..numerics.poisson import poisson_row, poisson_thresholds
from .model import Source, TrafficModel

_PHASE = np.dtype([("number", "i8"), ("end_frame", "i8")])
"""A user's present burst or silence. They are numbered, and the odd ones are bursts."""


class Bursts(TrafficModel):
    state = (_PHASE,)

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        traffic, frame_ms = scenario.traffic, scenario.frame.duration_ms
        for key, length_ms in (("on_ms", traffic.on_ms), ("off_ms", traffic.off_ms)):
            if length_ms < frame_ms:
                raise InputError(
                    f"traffic.{key} = {length_ms:g} is shorter than a frame; "
                    f"it must be at least {frame_ms:g}"
                )
        self.on_share = traffic.on_ms / (traffic.on_ms + traffic.off_ms)
        self.peak_packets_per_frame = peak = self.packets_per_frame / self.on_share
        if peak > MAX_ARRIVALS_PER_FRAME:
            raise InputError(
                f"A burst would bring {peak:,.0f} arrivals a frame, and the limit is "
                f"{MAX_ARRIVALS_PER_FRAME:,}; lower traffic.rate_per_s or traffic.off_ms"
            )
        self.burst_frames = traffic.on_ms / frame_ms
        self.stop_chance, self.start_chance = frame_ms / traffic.on_ms, frame_ms / traffic.off_ms
        self.source = Source(peak, self.stop_chance, self.start_chance)
        with np.errstate(divide="ignore"):
            log_stay = np.log1p([-self.start_chance, -self.stop_chance])
        self._law = self.on_share, log_stay, poisson_thresholds(peak)

    def draw(self, users: Users, first_frame: int, out: np.ndarray) -> None:
        _draw_bursts(users.rows, users.keys, first_frame, out, users.state[0], *self._law)


@kernel
def _draw_bursts(
    rows: np.ndarray,
    keys: np.ndarray,
    first_frame: int,
    out: np.ndarray,
    phases: np.ndarray,
    on_share: float,
    log_stay: np.ndarray,
    thresholds: np.ndarray,
) -> None:
    for row in rows:
        phase, packets = phases[row], out[row]
        source, arrivals = stream(keys[row], SOURCE), stream(keys[row], ARRIVALS)
        if not phase.number:  # lengths are memoryless, so this is the steady state
            phase.number, phase.end_frame = 1 + (uniform(source, 0) < on_share), first_frame
        packets[:] = 0
        t = 0
        while t < len(packets):
            if phase.end_frame <= first_frame + t:
                phase.number += 1
                frames = math.log(1 - uniform(source, phase.number)) / log_stay[phase.number & 1]
                phase.end_frame += 1 + int(frames)
            stop = min(len(packets), max(t, phase.end_frame - first_frame))
            if phase.number & 1:
                poisson_row(arrivals, first_frame + t, thresholds, packets[t:stop])
            t = stop
