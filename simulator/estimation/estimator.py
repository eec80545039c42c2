"""Rounds of ensembles over a run's timeline, and the samples that they give."""

import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial

import numpy as np

from urllcsim.base.progress import progress

from ..numerics.cores import side_by_side
from .ensemble import Ensemble, PythonEnsemble
from .paths import CLIMBS
from .planning import Planner, Round
from .probes import probed_corruption
from .samples import Sample, Samples
from .timeline import Timeline
from .window import Phases, Window
from .windows import WindowSampler

_PILOTS, _PILOT_WINDOWS, _PILOT_SHARE = 4, 4, 1 / 16  # the last of the budget, for each
_FEW_LONG_CLIMBS = 0.1  # of the late packets, with which a pilot is content
_MANY_LONG_CLIMBS = 0.4  # with which they have no interval
# A lone user's own burst takes many frames to send, so its common latencies point far too high.
_SATURATED_ALONE = 3e-3


class Estimator:
    def __init__(self, timeline: Timeline, alpha: float = 0.05, threads: int = 1) -> None:
        self.timeline, self.planner, self.spent = timeline, Planner(timeline), 0.0
        self._alpha, self._sampler, self._rounds = alpha, WindowSampler(timeline), 0
        self._threads = 1 if self.planner.in_python else threads
        self._samples: list[Sample] = []
        self._tallied: set[tuple[int, int]] = set()

    @property
    def samples(self) -> Samples:
        settled = self._long_climbs(self._samples) < _MANY_LONG_CLIMBS
        engine, user_class = self.timeline.engine, np.array(self.timeline.user_class)
        deadlines = [own.scenario.service_frames for own in engine.traffic]
        finds_fades = self.timeline.is_probed or math.isinf(engine.fading.law.rician_k)
        is_sought = engine.air.is_blind and finds_fades
        return Samples(self._samples, user_class, deadlines, self._alpha, settled, is_sought)

    @property
    def is_saturated(self) -> bool:
        """Whether few late packets were met, though common latencies point to too many."""
        samples, traffic = self.samples, self.timeline.engine.traffic
        classes, target = (
            samples.classes(),
            np.array([own.scenario.qos.max_loss for own in traffic]),
        )
        few = (classes["late_estimated_low"] == 0) & (classes["late_estimated"] < target)
        too_many = target.clip(min=_SATURATED_ALONE) if self.planner.users_are_apart else target
        return bool((few & (samples.extrapolated_late() > too_many)).any())

    @property
    def covers_upsets(self) -> bool:
        return self._sampler.covers_upsets(self._tallied)

    def find_lead(self, budget: float) -> None:
        """Lengthen the lead until few losses took longer to build up. Pilots count in no result."""
        for _ in range(_PILOTS):
            plan = self.planner.round(budget * _PILOT_SHARE, _PILOT_WINDOWS)._replace(probes=0)
            if not plan.windows or self._long_climbs(self._run(plan)).max() < _FEW_LONG_CLIMBS:
                return
            if not self._lengthen_lead(budget):
                return

    def start_again_if_unsettled(self, budget: float) -> bool:
        """Where the pilots chose too short a lead, the rounds so far become one more of them."""
        is_unsettled = self._long_climbs(self._samples).max() >= _MANY_LONG_CLIMBS
        if starts := is_unsettled and self._lengthen_lead(budget):
            self._samples, self._tallied = [], set()
        return starts

    def add_round(self, effort: float, title: str | None = "Estimating") -> None:
        """Without a `title`, it shows no progress of its own."""
        plan, length = self.planner.round(effort), self.planner.lengths.tallied
        plan = plan._replace(windows=max(plan.windows, 1))
        with progress(title, plan.windows) if title else nullcontext(lambda _: None) as show:
            samples = self._run(plan, show)
        self._samples += samples
        if plan.stride == 1:
            self._tallied |= {(own.frame, own.frame + length) for own in samples}

    def ensembles(self, effort: float, user_id: int | None) -> Iterator[Callable[[], Ensemble]]:
        """A round's ensembles, or those of one user, not yet run. Each can be made again."""
        plan = self.planner.round(effort)
        for number, (phases, _) in enumerate(self._windows(plan)):
            yield from self._ensembles(plan, number, phases, user_id)

    def _lengthen_lead(self, budget: float) -> bool:
        self.planner.lead *= 2
        if not (affords := self.planner.affords((budget - self.spent) / 2)):
            self.planner.lead //= 2
        return affords

    def _windows(self, plan: Round) -> list[tuple[Phases, float]]:
        self._rounds += 1
        return self._sampler.sample(plan.windows, self.planner.lengths, self._rng(0))

    def _rng(self, purpose: int, window: int = 0, row: int = 0) -> np.random.Generator:
        seed = self.timeline.engine.seed
        return np.random.default_rng([seed, 3, self._rounds, purpose, window, row])

    def _ensembles(
        self, plan: Round, number: int, phases: Phases, user_id: int | None = None
    ) -> list[Callable[[], Ensemble]]:
        window = Window(self.timeline, phases)
        rows = window.tallied_rows()
        if user_id is not None:
            rows = rows[window.user_id[rows] == user_id]
        elif plan.stride > 1:
            turn = number + self._rng(1).integers(plan.stride)
            rows = rows[(window.user_id[rows] + turn) % plan.stride == 0]
        together = [np.arange(len(window.user_id))] if len(rows) else []
        groups = rows[:, None] if self.planner.users_are_apart else together

        def make(rows: np.ndarray) -> Ensemble:
            kind = PythonEnsemble if self.planner.in_python else Ensemble
            return kind(window, rows, plan.paths, self._rng(2, number, rows[0]))

        return [partial(make, rows) for rows in groups]

    def _run(self, plan: Round, show: Callable[[float], None] = lambda _: None) -> list[Sample]:
        windows, samples = self._windows(plan), dict[int, Sample]()
        waiting = iter(enumerate(windows))

        def work() -> None:
            try:
                for number, (phases, chance) in waiting:
                    ensembles = self._ensembles(plan, number, phases)
                    weight, probe = plan.paths / chance, partial(self._probe, plan, number)
                    samples[number] = self._sample(phases.tally_from, ensembles, weight, probe)
                    show(len(samples))
            finally:  # after an error or Ctrl-C, the other threads find nothing left
                list(waiting)

        side_by_side([work] * min(self._threads, len(windows)))
        self.spent += plan.windows * plan.window_effort
        return [samples[number] for number in range(len(windows))]

    def _probe(self, plan: Round, number: int, ensemble: Ensemble) -> np.ndarray | float:
        """An ensemble that has a deep fade planted weighs next to nothing, and gets as few."""
        if not plan.probes:
            return 0.0
        rng = self._rng(3, number, ensemble.rows[0])
        return probed_corruption(ensemble, plan.probes * ensemble.weight, rng)

    def _sample(
        self,
        frame: int,
        ensembles: list[Callable[[], Ensemble]],
        weight: float,
        probe: Callable[[Ensemble], np.ndarray | float],
    ) -> Sample:
        classes, bins = len(self.timeline.engine.traffic), max(self.timeline.latency_bins)
        user_id, packets = [np.empty(0, np.int64)], [np.empty((0, 3))]
        latency, climbs = np.zeros((classes, bins)), np.zeros((classes, CLIMBS))
        queued, (longest, met) = (
            np.zeros((classes, self.timeline.deadline_frames)),
            np.zeros((2, classes)),
        )
        for make in ensembles:
            (ensemble := make()).run()
            state, own = ensemble.state, weight * ensemble.weight
            late, corrupted, delivered = (
                state.tallies[k] for k in ("late", "corrupted", "delivered")
            )
            user_id.append(ensemble.window.user_id[ensemble.rows])
            judged = late + corrupted + delivered
            packets.append(own * np.array([late, corrupted + probe(ensemble), judged]).T)
            latency, climbs = latency + own * state.latency, climbs + own * state.late_by_climb
            queued, present = queued + own * state.queued, state.users["user_class"]
            met += min(ensemble.weight, 1) * np.bincount(present, judged, classes)
            climb = state.sums["longest_climb"] / len(state.paths)
            longest[present] = np.maximum(longest[present], climb)
        by_user = np.concatenate(user_id), np.concatenate(packets)
        return Sample(frame, *by_user, latency, queued, met, climbs, longest)

    def _long_climbs(self, samples: list[Sample]) -> np.ndarray:
        """For each class, the share of late packets whose paths had been rare for over the lead."""
        late = np.sum([sample.late_by_climb for sample in samples], axis=0)
        is_longer = (np.arange(CLIMBS) + 1 - math.log2(self.planner.lead)).clip(0, 1)
        return late @ is_longer / late.sum(axis=1).clip(min=1e-300)
