"""An ensemble: many weighted paths of the same users through one window, under one allocator."""

import copy
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from urllcsim.base.errors import blaming
from urllcsim.scenarios import InputError

from ..engine.control import ControlLoop
from ..engine.group import read_only
from ..engine.state import LINK, USER
from ..mac.answers import Allocation, Frame, ask, check_values
from ..mac.grants import GRANT, coding_of
from ..mac.sharing import new_reports
from ..numerics.compiling import call
from ..recording.tallies import TALLY
from .paths import (
    CLIMBS,
    OPEN,
    PROBED_FRAMES,
    RESTORE,
    SAVE,
    SELECT,
    SERVE,
    SUMS,
    Answers,
    Paths,
    Shared,
    advance,
    arrays_of,
    has_ended,
    tile_of,
)
from .selection import PATH, workspace
from .timeline import Band
from .window import Drawn, Window

_WHOLE_FRAME = SELECT | OPEN | SERVE


class Ensemble:
    """For the window's users in `rows`, under grants that stand or under a compiled policy."""

    def __init__(
        self,
        window: Window,
        rows: np.ndarray,
        paths: int,
        rng: np.random.Generator,
        drawn: Drawn | None = None,
    ):
        self.window, self.rows, engine = window, rows, window.timeline.engine
        self.drawn = self.stretch, queues, self.weight = drawn or window.draw(rows, rng)
        users, user_class, shape = len(rows), window.user_class[rows], (paths, len(rows))
        reports = new_reports(window.user_id[rows], user_class, engine.coding[:, 1])
        sources = self.stretch.randomness.sources
        on_share = sources["start_chance"] / (sources["start_chance"] + sources["stop_chance"])
        air = engine.air
        self.state = state = Paths(
            paths=np.zeros(paths, PATH),
            queues=np.zeros(shape, queues.dtype),
            batches=np.empty((*shape, engine.queue_rows), air.batch),
            reports=np.zeros(shape, reports.dtype),
            is_on=np.tile(rng.random(users) < on_share, (paths, 1)),
            fading=np.empty((*shape, 1)),
            rows=np.empty((paths, users + 1), np.uint64),
            radio=air.arrays([np.zeros(shape, dtype) for dtype in air.state]),
            users=np.zeros(users, USER),
            links=np.zeros(users, LINK),
            grants=np.zeros(users, GRANT),
            tallies=np.zeros(users, TALLY),
            arrivals=np.empty((users, 1), np.int32),
            latency=np.zeros((len(engine.traffic), max(window.timeline.latency_bins))),
            queued=np.zeros((len(engine.traffic), window.timeline.deadline_frames)),
            late_by_climb=np.zeros((len(engine.traffic), CLIMBS)),
            sums=np.zeros(1, SUMS),
            space=workspace(paths),
        )
        state.paths["weight"][0], state.queues[0], state.reports[0] = 1.0, queues, reports
        state.users["id"], state.users["user_class"] = np.arange(users), user_class
        state.users["key"] = window.keys[rows]
        for number in range(len(engine.traffic)):
            air.join(state.radio, (0, user_class == number), number)
        state.grants["block_error"], state.grants["q_inv"] = engine.coding[user_class].T
        state.sums["probed_frames"] = PROBED_FRAMES * window.timeline.is_probed
        self.granting, self._probed = self._granting(), state.sums["probed"][0]

    def run(self, start: int = 0, stop: int | None = None) -> None:
        self._advance(start, len(self.window.frames) if stop is None else stop, _WHOLE_FRAME)

    def save(self, row: int, entry: int) -> None:
        """Keep the state of a path that goes alone, for probes of one user's packets in a frame."""
        sums = self.state.sums[0]
        sums["probed_row"], sums["probed_entry"] = row, self.window.frames[entry]
        self._advance(0, 0, SAVE)

    def rerun(self, start: int, stop: int) -> np.ndarray:
        """Go from that state until the packets are gone, and return what `SUMS` has of them."""
        self._advance(start, stop, RESTORE | _WHOLE_FRAME)
        return self._probed

    def select(self, t: int) -> None:
        """For a caller who goes frame by frame: this, and then `open` and `serve` for each path."""
        self._advance(t, t + 1, SELECT, range(0))

    def open(self, t: int, paths: range) -> None:
        self._advance(t, t + 1, OPEN, paths)

    def serve(self, t: int, paths: range) -> None:
        self._advance(t, t + 1, SERVE, paths)

    def shown(self, t: int, paths: range, rows: np.ndarray) -> Iterable[tuple[Any, ...]]:
        """For each path, once it is open: a `Frame`'s fading, CSI and free band."""
        state, stretch, engine = self.state, self.stretch, self.window.timeline.engine
        opened = (
            (arrays_of(state, engine.radio, p), tile_of(state, stretch, engine.radio, p, t, 0))
            for p in paths
        )
        fading, given = state.fading[paths.start : paths.stop], stretch.randomness.given_fading
        if len(given):
            fading = given[t : t + 1].repeat(len(paths), axis=0)
        return engine.air.shown_to_paths(fading[..., 0], rows, opened)

    def _granting(self) -> Shared | Answers:
        window, cell = self.window, self.window.timeline.engine.scenario.cell
        if isinstance(band := window.spans[0].grants, Band):
            return Shared(band.policy, window.band_hz, cell.max_power_w)
        return self._answers(False, window.grants.take(self.rows, 2), math.inf)

    def _answers(self, by_path: bool, values: np.ndarray, band_hz: float) -> Answers:
        shape, cell = self.state.queues.shape, self.window.timeline.engine.scenario.cell
        shown = np.zeros(shape), np.zeros(shape, np.int64)
        return Answers(by_path, values, *shown, cell.max_power_w, band_hz)

    def _advance(self, start: int, stop: int, parts: int, paths: range | None = None) -> None:
        paths = range(len(self.state.paths)) if paths is None else paths
        given = self.state, self.stretch, self.window.timeline.engine.radio, self.granting
        if not call(advance, *given, start, stop, paths.start, paths.stop, parts):
            raise InputError("its priority raised an error or gave NaN")


class PythonEnsemble(Ensemble):
    """Each path has its own copy of a Python allocator, and of its answers on the way."""

    granting: Answers

    def __init__(
        self,
        window: Window,
        rows: np.ndarray,
        paths: int,
        rng: np.random.Generator,
        drawn: Drawn | None = None,
    ):
        super().__init__(window, rows, paths, rng, drawn)
        self._scenario, start = window.timeline.engine.scenario, window.frames.start
        earlier = [own for frame, own in window.timeline.allocators if frame <= start]
        self._rng = np.random.default_rng(rng.integers(2**63))
        allocator = copy_of((earlier or [window.timeline.allocators[0][1]])[-1], self._rng)
        control = ControlLoop(self._scenario, answers_stand=False, first_frame=start)
        self._owners = [(allocator, control)] * paths

    def run(self, start: int = 0, stop: int | None = None) -> None:
        for t in range(len(self.window.frames))[start:stop]:
            self.select(t)
            self.open(t, range(len(self._owners)))
            self.serve(t, range(len(self._owners)))

    def save(self, row: int, entry: int) -> None:
        super().save(row, entry)
        self._copy_owner(0, 1)

    def rerun(self, start: int, stop: int) -> np.ndarray:
        super().rerun(start, start)
        self._copy_owner(1, 0)
        for t in range(start, stop):
            if has_ended(self.state.sums[0], self.state.queues[0], self.window.frames[t]):
                break
            self.run(t, t + 1)
        return self._probed

    def select(self, t: int) -> None:
        super().select(t)
        if t < self.stretch.split_from:
            return
        for path, parent in enumerate(self.state.paths["parent"].tolist()):
            if parent != path:
                self._copy_owner(parent, path)

    def open(self, t: int, paths: range) -> None:
        for shown in self.granting.backlog_bits, self.granting.frames_left:
            shown[paths.start : paths.stop] = 0
        super().open(t, paths)

    def serve(self, t: int, paths: range) -> None:
        paths = range(1)[paths.start : paths.stop] if t < self.stretch.split_from else paths
        self.granting.values[paths.start : paths.stop, :2] = 0
        if paths and (span := self.window.span_at[t]) < len(self.window.spans):
            self._ask(t, span, paths)
        super().serve(t, paths)

    def _copy_owner(self, parent: int, child: int) -> None:
        allocator, control = self._owners[parent]
        with blaming("it could not be copied"):
            self._owners[child] = copy_of(allocator, self._rng), copy.copy(control)

    def _ask(self, t: int, span: int, paths: range) -> None:
        window, answers, frame = self.window, self.granting, self.window.frames[t]
        user_id, gain = window.spans[span][2:4]
        rows = np.flatnonzero(window.present[span])
        user_class = read_only(window.user_class[rows]) if self._scenario.classes else None
        queues = answers.backlog_bits, answers.frames_left
        backlog_bits, frames_left = (read_only(array[:, rows]) for array in queues)
        values = np.tile(window.grants[span][:, rows], (len(paths), 1, 1))
        shown = self.shown(t, paths, rows)
        for path, own, (fading, *rest) in zip(paths, values, shown, strict=True):
            allocator, control = self._owners[path]
            if allocator.user_id is not user_id:
                allocator.user_id, allocator.user_class = user_id, user_class
            if control.is_due(frame, 0):
                seen = Frame(
                    frame, user_id, gain, fading, backlog_bits[path], frames_left[path], *rest
                )
                answer = ask(allocator.allocate, seen, len(rows), "it", frame)
                check_values(answer, answers.max_power_w, "it", frame)
                control.send(frame, 0, user_id, answer)
            _put(control.in_force(frame, user_id), own)
        answers.values[paths.start : paths.stop, :, rows] = values

    def _granting(self) -> Answers:
        values = np.tile(self.window.grants[-1], (len(self.state.paths), 1, 1))
        return self._answers(True, values, self.window.timeline.engine.scenario.cell.band_hz)


def _put(answer: Allocation, values: np.ndarray) -> None:
    values[0], values[1] = answer.bandwidth_hz, answer.power_w
    if answer.block_error is not None:
        values[2:] = coding_of(answer.block_error)


def copy_of(allocator: Any, rng: np.random.Generator, memo: dict[int, Any] | None = None) -> Any:
    """A deep copy that draws from `rng`, so that copies make choices of their own."""
    memo = {} if memo is None else memo
    shared = allocator.scenario, allocator.user_id, allocator.user_class, allocator._run_token
    memo |= {id(value): value for value in shared} | {id(allocator.rng): rng}
    return copy.deepcopy(allocator, memo)
