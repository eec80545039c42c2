"""Probes: short paths that each follow one packet through a fade, for the chance of its corruption.

Paths of an ensemble share their fading, so splitting never finds a block that a fade alone
destroys. A probe leaves a trunk shortly before a packet enters, and goes on through the whole
cell's step with that user's fading drawn afresh. It counts only what the ensembles leave out.
"""

import numpy as np

from ..numerics.model import fresh_keys
from .ensemble import Ensemble
from .fades import draw_fades, mixture_for
from .paths import PROBED_FRAMES

PROBES_A_PACKET = 12  # which share the work of setting out
_MOST_PLANS = 12  # frames in which a packet's first block is looked for
_LEAD_DEADLINES, _MOST_LEAD_FRAMES = 2, 64  # for the user's own queue to feel the fade


def probed_corruption(ensemble: Ensemble, probes: float, rng: np.random.Generator) -> np.ndarray:
    """By user, the unhurried packets that are corrupted in a window, from about so many probes."""
    found, packets = np.zeros(len(ensemble.rows)), probes / PROBES_A_PACKET
    # Where there is work for less than one packet, some windows do it for the rest.
    if rng.random() >= packets:
        return found
    trunk = _Trunk(ensemble, rng)
    rows, entries = trunk.entries()
    if not len(rows):
        return found
    chances = 1 / np.bincount(rows)[rows]  # the same for each user
    chances *= max(packets, 1) / chances.sum()
    picks = np.diff((np.append(0, chances.cumsum()) + rng.random()).astype(int))
    picked = np.flatnonzero(picks).tolist()
    for start, n in sorted((trunk.fork_frame(rows[n], entries[n]), n) for n in picked):
        corrupted = trunk.probe(int(rows[n]), start, int(entries[n]), picks[n] * PROBES_A_PACKET)
        found[rows[n]] += corrupted * picks[n] / chances[n]
    return found / min(packets, 1)


class _Trunk:
    """One unsplit path through an ensemble's window, whose arrivals are all known beforehand."""

    def __init__(self, ensemble: Ensemble, rng: np.random.Generator) -> None:
        self._window, self._rows = window, rows = ensemble.window, ensemble.rows
        engine, self._rng, self._frame = window.timeline.engine, rng, 0
        self._mixture = mixture_for(engine.fading.law, engine.air.subbands)
        self._path = type(ensemble)(window, rows, 2, rng, window.unsplit(ensemble.drawn, rows, rng))
        self._arrivals, self._fading = self._path.stretch.randomness[1:3]
        self._deciding = engine.air.deciding_frames(window.frames)
        self._service_frames = ensemble.drawn.queues["service_frames"].clip(max=PROBED_FRAMES)

    def entries(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows and frames in which packets enter: those tallied, but earlier by a deadline."""
        phases, earlier = self._window.phases, self._service_frames[:, None]
        frames = np.arange(phases.start, phases.stop) + earlier
        is_tallied = (phases.tally_from <= frames) & (frames < phases.stop)
        rows, frames = np.nonzero(is_tallied & (self._arrivals > 0))
        return rows, frames

    def fork_frame(self, row: int, entry: int) -> int:
        """The user's fading changes nothing until it has a packet."""
        first = max(entry - min(_LEAD_DEADLINES * self._service_frames[row], _MOST_LEAD_FRAMES), 0)
        return int(first + (self._arrivals[row, first : entry + 1] > 0).argmax())

    def probe(self, row: int, start: int, entry: int, count: int) -> float:
        """The corrupted ones among a frame's packets. Calls must come in the order of `start`."""
        path, stop = self._path, entry + int(self._service_frames[row])
        instants, fading, weights = self._draw(row, start, entry, stop, count)
        path.run(self._frame, start)
        path.save(row, entry)
        subbands = fading.shape[2]
        own = self._fading[:, row * subbands : (row + 1) * subbands, 0]
        plain, corrupted = own[instants], np.empty((count, 2))
        for n in range(count):
            own[instants] = fading[n]
            corrupted[n] = path.rerun(start, stop)
        own[instants], self._frame = plain, start
        path.rerun(start, start)
        # A packet may be queued as if it had entered a frame earlier, so neighbours share theirs.
        shares = [1 + bool(t >= 0 and self._arrivals[row, t]) for t in (entry + 1, entry - 1)]
        return float(weights @ (corrupted / shares).sum(axis=1)) / count

    def _draw(
        self, row: int, start: int, entry: int, stop: int, count: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        window, plans = self._window, self._deciding[entry:stop]
        instants = np.union1d(self._deciding[start:stop, 0], np.arange(start, stop))
        plans = instants.searchsorted(plans[plans[:, 1] < stop][:_MOST_PLANS])
        speed_m_per_s = window.speeds[window.span_at[entry], self._rows[row]]
        scattering = window.timeline.engine.fading.scattering(speed_m_per_s, instants, self._rng)
        key = int(fresh_keys(self._rng, 1)[0])
        return instants, *draw_fades(self._mixture, scattering, plans, count, key)
