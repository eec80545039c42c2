"""A run that can be advanced, observed, answered and forked.

A million SimPy events take seconds, and a loss of 1e-5 takes billions of user-frames to judge. So
a whole *span*, every frame up to the next event, is served in compiled code.
"""

import copy
import math
import operator
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np

from urllcsim.base.errors import blaming
from urllcsim.base.progress import log, progress
from urllcsim.scenarios import InputError, Scenario

from .allocator import Allocator, GainAllocator, start_run
from .cell import Cell, Process, UserProcess
from .engine.clock import Clock
from .engine.control import ControlLoop
from .engine.engine import TILE_CELLS, Engine
from .engine.observer import Observer
from .engine.open_tile import OpenTile
from .engine.population import Population
from .estimation.ensemble import copy_of
from .estimation.estimate import Estimate, estimate
from .estimation.timeline import Band, Timeline
from .mac.answers import Allocation, Frame, ask, check_values, rule_error, shaped
from .numerics.cores import cores, using_cores
from .recording.periods import batch_frames, bin_frames
from .recording.run import Run
from .scheduler import Scheduler
from .theory.exact_measure import ExactMeasure, Unserved

_SPAN_CELLS = 10_000_000  # user-frames on each thread, at most: Ctrl-C and progress wait for them


def simulate(
    scenario: Scenario,
    allocator: Allocator,
    seed: int = 1,
    *,
    threads: int | None = None,
    on_progress: Callable[[float], None] | None = None,
    **options: Any,
) -> Run:
    """Run one allocator through a scenario, on all cores by default, with `Simulation`'s options.

    `on_progress` is given the frames done, in place of the progress line.
    """
    name = type(allocator).__name__
    with using_cores(threads), progress(f"Running {name}", scenario.frames) as show:
        simulation = Simulation(scenario, allocator, seed, threads=cores(), **options)
        for caveat in () if on_progress else simulation.caveats:
            log.warning("%s: %s", name, caveat)
        simulation.advance(on_progress=on_progress or show)
    return simulation.finish()


class Simulation:
    """One allocator's run, at the start of frame 0.

    `processes` are generator functions, each started as a SimPy process with the `Cell`.
    `every_frame` makes each arrival a SimPy event and each frame a span of its own. Neither it,
    `threads`, `tile_cells` nor how the run is cut up by the methods changes any count.
    With an `estimate`, it keeps its `timeline`, and `finish` estimates the losses along it.
    """

    def __init__(
        self,
        scenario: Scenario,
        allocator: Allocator,
        seed: int = 1,
        *,
        processes: Iterable[UserProcess] = (),
        observers: Iterable[Observer] = (),
        estimate: Estimate | None = None,
        every_frame: bool = False,
        threads: int = 1,
        tile_cells: int = TILE_CELLS,
    ) -> None:
        self.scenario, self.allocator, self.seed = scenario, allocator, check_seed(seed)
        self.caveats = start_run(allocator, scenario, self.seed)
        self._run_token = allocator._run_token = object()
        self.frame = 0
        """The next to be served."""
        self._end, self._every_frame = scenario.frames, every_frame
        self._allocate: Callable[[Any], Any] = cast(Any, allocator).allocate
        self._who = f"The allocator {type(allocator).__name__}"
        self._max_power_w = scenario.cell.max_power_w
        self._reserves = isinstance(allocator, GainAllocator)
        self._is_compiled = isinstance(allocator, Scheduler) and allocator.runs_compiled
        if isinstance(allocator, Scheduler):
            Scheduler.reset(allocator)  # also where a subclass's own reset does not call it
        self._control = ControlLoop(scenario, answers_stand=self._reserves)
        self._asks_always = self._control.is_prompt and not self._reserves
        self._reserved: tuple[Allocation | None, int] = None, -1
        self._open: OpenTile | None = None
        self._run: Run | None = None

        self._engine = engine = Engine(
            scenario,
            self.seed,
            [link.target_bler for link in allocator.links],
            reserved=self._reserves,
            threads=threads,
            tile_cells=tile_cells,
            draws_arrivals=not every_frame,
        )
        self._estimate, self.timeline = estimate, Timeline(engine) if estimate else None
        self._observers = list(observers)
        if self._reserves and scenario.nr:
            self._observers.append(Unserved())
        elif self._reserves:
            self._observers.append(ExactMeasure([link.target_curve for link in allocator.links]))
        for observer in self._observers:
            observer.start(engine)

        self._clock = clock = Clock()
        slowest = max(engine.fading.fade_frames, *(own.burst_frames for own in engine.traffic))
        clock.call_every(bin_frames(scenario, engine.peak_users), engine.recorder.close_bin)
        clock.call_every(batch_frames(scenario, slowest), engine.recorder.close_batch)
        self._started_s = time.perf_counter()
        self._population = Population(engine, clock, packet_events=every_frame)
        cell = Cell(clock, engine, self._population)
        for process in processes:
            clock.process(_guarded(process, cell))

    def advance(
        self, frames: int | None = None, on_progress: Callable[[float], None] | None = None
    ) -> None:
        """Serve so many frames, or all that are left, with the allocator's own answers."""
        self._check_allocator_is_ours()
        until = self._end if frames is None else min(self._end, self.frame + operator.index(frames))
        while self.frame < until:
            first = self.frame
            if self._open:
                self._ask_each_frame(until)
            elif not (span := self._next_span(until)):
                pass
            elif self._reserves:
                self._serve_reserved(span)
            elif self._is_compiled:
                self._serve_shared(span)
            else:
                self._open_tile(span)
            if on_progress and self.frame > first:
                on_progress(self.frame)

    def observe(self) -> Frame | None:
        """The next frame with users, once its packets have entered; None at the end."""
        self._check_allocator_is_ours()
        while not self._open and self.frame < self._end:
            if span := self._next_span(self._end):
                self._open_tile(span[:1] if self._reserves or self._is_compiled else span)
        return self._open.frame if self._open else None

    def apply(self, allocation: Allocation) -> None:
        """Serve the frame that `observe` gives, with this in place of the allocator's answer."""
        if (frame := self.observe()) is None:
            raise InputError("The run has ended, so there is no frame to answer")
        who, self.timeline = "The caller of apply", None  # whose answers no estimate can repeat
        self._serve_open(shaped(allocation, len(frame.gain), who, frame.index), who)
        self._control.ask_again()  # or it would hold until the gains change
        self._end_span(frame.index)

    def fork(self) -> Self:
        """A copy, with a copy of the allocator, that meets the same users, packets and fading."""
        with blaming(f"{self._who} cannot be copied"):
            return copy.deepcopy(self)

    @property
    def tallies(self) -> np.ndarray:
        """A record of the running sums for each user present."""
        return self._engine.state["tallies"].copy()

    @property
    def totals(self) -> dict[str, float]:
        """The running sums over all users so far."""
        return self._engine.recorder.total()

    def finish(self) -> Run:
        """End the run where it stands, and return its tables."""
        if self._run is None:
            while self._clock.peek() < self.frame:
                self._clock.step()
            self._end, self._open, wall_s = self.frame, None, time.perf_counter() - self._started_s
            self._engine.recorder.notes += [*self.caveats, *self.allocator.remarks()]
            for observer in self._observers:
                observer.finish(self._engine)
            self._run = self._engine.recorder.finish(self.frame, self.seed, wall_s)
            if self.timeline and self.timeline.spans and self._run.trace["expected_lost"].hasnans:
                self._run = self._with_estimate(self._run, self.timeline)
        return self._run

    def _with_estimate(self, run: Run, timeline: Timeline) -> Run:
        try:
            estimated, notes = estimate(
                timeline, cast(Estimate, self._estimate), self._engine.threads
            )
        except InputError as error:
            estimated, notes = None, [f"it has no estimate, since in a branch {error}"]
        return replace(run, estimated=estimated, notes=(*run.notes, *notes))

    def _keep_allocator(self, timeline: Timeline) -> None:
        try:
            with blaming("it has no estimate, since it cannot be copied"):
                timeline.allocators.append(
                    (self.frame, copy_of(self.allocator, self.allocator.rng))
                )
        except InputError as error:
            self.timeline = None
            self._engine.recorder.notes.append(str(error))

    def _check_allocator_is_ours(self) -> None:
        if self.allocator._run_token is not self._run_token:
            raise InputError(f"{self._who} has since started another run; give each run its own")

    def _next_span(self, until: int) -> range:
        """Let all that is due happen, and return the frames up to the next event.

        If the cell is empty, it passes over them and returns none.
        """
        clock, engine, now = self._clock, self._engine, self.frame
        while clock.peek() <= now:
            clock.step()
        stop = math.ceil(min(clock.peek(), until))
        if not (users := len(engine.state)):
            self.frame = stop
            return range(0)
        self._population.update_gains(now)
        if self.allocator.user_id is not (present := engine.present).user_id:
            self.allocator.user_id = present.user_id
            self.allocator.user_class = present.user_class if self.scenario.classes else None
        longest = 1 if self._every_frame else max(1, _SPAN_CELLS * engine.threads // users)
        return range(now, min(stop, now + longest))

    def _serve_reserved(self, span: range) -> None:
        self._in_force(self._ask_if_due(None), self._who)
        stop = min(span.stop, self._control.next_change(span.start, self._population.version))
        self._engine.serve_reserved(range(span.start, int(stop)))
        self.frame = int(stop)
        self._end_span(span.start)

    def _serve_shared(self, span: range) -> None:
        scheduler: Any = self.allocator
        band = scheduler.shared_band(scheduler.user_id, self._population.gain)
        if (failed := self._engine.serve_shared(span, band)) is not None:
            raise scheduler.policy_error(failed)
        self.frame = span.stop
        self._end_span(span.start)

    def _open_tile(self, span: range) -> None:
        in_python = not (self._reserves or self._is_compiled)
        if in_python and self.timeline and self.timeline.wants_allocator(span.start):
            self._keep_allocator(self.timeline)
        frames = span[: max(1, self._engine.tile_cells // len(self._engine.state))]
        self._open = OpenTile(self._engine, frames, self._population.gain)

    def _ask_each_frame(self, until: int) -> None:
        first = self.frame
        while self._open and self.frame < until:
            self._serve_open(self._ask_if_due(self._open.frame), self._who)
        self._end_span(first)

    def _ask_if_due(self, frame: Frame | None) -> Allocation | None:
        gain = self._population.gain
        if self._asks_always or self._control.is_due(self.frame, self._population.version):
            shown = gain if self._reserves else frame
            return ask(self._allocate, shown, len(gain), self._who, self.frame)
        return None

    def _in_force(self, answer: Allocation | None, who: str) -> Allocation:
        """Send an answer on its way, if there is one, and return the one that now holds."""
        version, user_id = self._population.version, self._engine.present.user_id
        if answer is not None:
            check_values(answer, self._max_power_w, who, self.frame)
            self._control.send(self.frame, version, user_id, answer)
        answer = self._control.in_force(self.frame, user_id)
        if self._reserves and (answer is not self._reserved[0] or version != self._reserved[1]):
            self._engine.reserve(answer)
            self._reserved = answer, version
        return answer

    def _serve_open(self, answer: Allocation | None, who: str) -> None:
        # An answer for this frame alone goes straight to the step, which checks its values.
        if answer is None or not self._asks_always:
            answer = self._in_force(answer, who)
        self._engine.set_block_errors(answer.block_error)
        assert self._open
        if not self._open.serve(answer):
            raise rule_error(answer, self._max_power_w, who, self.frame)
        self.frame += 1
        if self._open.frame is None:
            self._open = None

    def _grants(self) -> Allocation | Band | None:
        if not self._is_compiled:
            return self._reserved[0]
        scheduler: Any = self.allocator
        band = scheduler.shared_band(scheduler.user_id, self._population.gain)
        return Band(band.policy, band.band_hz)

    def _end_span(self, first: int) -> None:
        self._engine.recorder.end_span()
        if self.timeline:
            self.timeline.add(range(first, self.frame), self._population.gain, self._grants())
        self._engine.injections.clear()
        for observer in self._observers:
            observer.served(self._engine, range(first, self.frame))


def check_seed(seed: int) -> int:
    if not 0 <= operator.index(seed) < 2**63:
        raise InputError(f"The seed must lie between 0 and 2**63 - 1, not {seed}")
    return int(seed)


def _guarded(process: UserProcess, cell: Cell) -> Process:
    with blaming(f"The process {getattr(process, '__name__', process)} failed"):
        yield from process(cell)
