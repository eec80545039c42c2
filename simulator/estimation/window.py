"""A part of the timeline as dense arrays, and the stretch of fresh draws that an ensemble meets."""

import bisect
from typing import NamedTuple

import numpy as np

from ..link.budget import mean_sinr
from ..mac.answers import Allocation
from ..mac.grants import GRANT, coding_of, grant_answer
from ..mac.queues import QUEUE
from ..numerics.model import fresh_keys
from .luck import SOURCE, Randomness
from .paths import Stretch
from .timeline import Band, Timeline

_TYPICAL_HZ_PER_USER = 2e5  # only to weigh one user's bits against another's
# Few users lose by a few frames of very bad luck, and many by a long run of slightly bad luck.
_FEW_USERS, _LEAST_TILT = 8, 0.08


class Phases(NamedTuple):
    """The frames of an ensemble."""

    start: int
    split_from: int
    tally_from: int
    stop: int


class Drawn(NamedTuple):
    stretch: Stretch
    queues: np.ndarray
    weight: float
    """The likelihood ratio of what is given in the stretch."""


class Window:
    """Its arrays are by span and by user, for all who were there. The last span has nobody."""

    def __init__(self, timeline: Timeline, phases: Phases) -> None:
        self.timeline, self.phases, engine = timeline, phases, timeline.engine
        self.frames = frames = range(phases.start, phases.stop)
        self.spans = spans = timeline.during(frames)
        ids = {id(span.user_id): span.user_id for span in spans}
        self.user_id = user_id = np.unique(np.concatenate([*ids.values()]))
        self.keys, self.user_class = (
            np.array([of_all[n] for n in user_id.tolist()])
            for of_all in (timeline.keys, timeline.user_class)
        )
        shape, cell = (len(spans) + 1, len(user_id)), engine.scenario.cell
        self.span_at = np.full(len(frames), len(spans))
        self.present, self.gain, self.speeds = (
            np.zeros(shape, bool),
            np.ones(shape),
            np.zeros(shape),
        )
        self.band_hz = np.full(shape[0], len(user_id) * _TYPICAL_HZ_PER_USER)
        self.grants = np.zeros((shape[0], 4, shape[1]))
        """Rows of bandwidth, power, block error and its Qinv."""
        self.grants[:, 2:] = engine.coding[self.user_class].T
        for n, span in enumerate(spans):
            rows = user_id.searchsorted(span.user_id)
            self.span_at[max(span.start - frames.start, 0) : span.stop - frames.start] = n
            self.present[n, rows], self.gain[n, rows] = True, span.gain
            if span.speeds_m_per_s is not None:
                self.speeds[n, rows] = span.speeds_m_per_s
            if isinstance(span.grants, Band):
                self.band_hz[n] = span.grants.band_hz
            elif span.grants is not None:
                self._set_grants(n, rows, span.grants)
        sinr = mean_sinr(self.gain, self.band_hz[:, None], cell.max_power_w, cell.noise_w_per_hz)
        self._work_per_bit = 1 / np.log1p(sinr * cell.antennas + 1e-9)
        by_class = [tuple(model.source or (0, 0, 1)) for model in engine.traffic]
        self._sources = np.array(by_class, SOURCE)[self.user_class]
        first, last = (bisect.bisect_left(timeline.injections, (at,)) for at in phases[::3])
        self._injections = timeline.injections[first:last]

    def tallied_rows(self) -> np.ndarray:
        """Of the users who are there while losses are tallied."""
        spans = np.unique(self.span_at[self.phases.tally_from - self.phases.start :])
        return np.flatnonzero(self.present[spans].any(axis=0))

    def draw(self, rows: np.ndarray, rng: np.random.Generator) -> Drawn:
        """What these users meet in one ensemble."""
        timeline, frames, engine = self.timeline, self.frames, self.timeline.engine
        split_from, tally_from = (frame - frames.start for frame in self.phases[1:3])
        focus = slice(max(0, tally_from - timeline.deadline_frames), len(frames))
        present, keys, classes = self.present.take(rows, 1), self.keys[rows], self.user_class[rows]
        is_there, speeds = present[self.span_at].T, self.speeds[:, rows][self.span_at].T

        weight, shifts, waits = 1.0, np.zeros(len(rows), np.int64), None
        arrivals, fading = np.zeros(is_there.shape, np.int32), np.empty((len(rows), 0))
        for number, model in enumerate(engine.traffic):
            if model.source is None and (own := classes == number).any():
                drawn = model.replica(keys[own], speeds[own], frames, focus, rng)
                arrivals[own], shifts[own] = drawn.values * is_there[own], drawn.shift_frames
                weight *= drawn.weight
                if drawn.waits is not None:
                    waits = np.zeros((*is_there.shape, 2)) if waits is None else waits
                    waits[own] = drawn.waits
        for frame, user_id, packets in self._injections:
            arrivals[self.user_id[rows] == user_id, frame - frames.start] += packets
        if not engine.fading.is_memoryless:
            focus = slice(max(0, focus.start - engine.air.report_frames), focus.stop)
            drawn = engine.fading.replica(keys, speeds, frames, focus, rng)
            fading, weight = drawn.values, weight * drawn.weight

        joins = frames.start + shifts + is_there.argmax(axis=1)
        queues = np.array(list(map(engine.empty_queue, classes, keys, joins)), QUEUE)
        by_frame, quantiles = fading.T[..., None].copy(), engine.fading.law.quantiles
        randomness = Randomness(self._sources[rows], arrivals, by_frame, quantiles)
        draws = engine.air.window_draws(by_frame, self.speeds.take(rows, 1), waits)
        timing = frames.start, split_from, tally_from, self.span_at
        links = present, self.gain.take(rows, 1), self._work_per_bit.take(rows, 1)
        key, tilt = int(fresh_keys(rng, 1)[0]), min(max(_FEW_USERS / len(rows), _LEAST_TILT), 1.0)
        return Drawn(
            Stretch(*timing, *links, randomness, draws, engine.sizes_bits, key, tilt),
            queues,
            weight,
        )

    def unsplit(self, drawn: Drawn, rows: np.ndarray, rng: np.random.Generator) -> Drawn:
        """The same for one path that tallies nothing, with all of its arrivals given."""
        stretch, frames, classes = drawn.stretch, self.frames, self.user_class[rows]
        arrivals, is_there = (
            stretch.randomness.given_arrivals.copy(),
            stretch.present[self.span_at].T,
        )
        for number, model in enumerate(self.timeline.engine.traffic):
            if model.source and (own := classes == number).any():
                speeds = self.speeds[:, rows[own]][self.span_at].T
                fresh = model.replica(self.keys[rows[own]], speeds, frames, slice(0), rng)
                arrivals[own] += fresh.values * is_there[own]
        silent = np.zeros(len(rows), SOURCE)
        silent["start_chance"] = 1
        randomness = stretch.randomness._replace(sources=silent, given_arrivals=arrivals)
        stretch = stretch._replace(split_from=len(frames) + 1, tally_from=len(frames))
        return drawn._replace(stretch=stretch._replace(randomness=randomness))

    def _set_grants(self, n: int, rows: np.ndarray, answer: Allocation) -> None:
        engine, grants = self.timeline.engine, np.zeros(len(rows), GRANT)
        limits = engine.link.resource_block_hz, engine.scenario.cell.band_hz
        grant_answer(grants, answer.bandwidth_hz, answer.power_w, *limits)
        self.grants[n, 0, rows], self.grants[n, 1, rows] = grants["bandwidth_hz"], grants["power_w"]
        if answer.block_error is not None:
            self.grants[n, 2:, rows] = coding_of(answer.block_error).T
