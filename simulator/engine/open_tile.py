"""Frames that are served one at a time, with a return to Python for each answer."""

from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from ..mac.answers import Allocation, Frame
from ..mac.grants import PythonAnswer
from ..numerics.compiling import entry_point
from .engine import Engine
from .step import run_frames

# As `_make`, without a Python call in each frame.
_new_frame, _new_answer = partial(tuple.__new__, Frame), partial(tuple.__new__, PythonAnswer)


class OpenTile:
    """Its `frame` has had its arrivals and waits for an answer; None once all are served."""

    frame: Frame | None

    def __init__(self, engine: Engine, frames: range, gain: np.ndarray) -> None:
        users, cell = len(gain), engine.scenario.cell
        self._engine, self._frames, self._gain = engine, frames, gain
        self._tile, self._rows = engine.draw(engine.present, frames), np.empty(users + 1, np.uint64)
        # New arrays for each tile, so that an allocator may keep what it was shown.
        shown = np.zeros((len(frames), users)), np.zeros((len(frames), users), np.int64)
        self._rest_of_answer = *shown, cell.max_power_w, cell.band_hz
        self._t = -1
        self._make_views(0)
        self.serve(Allocation(np.empty(0), np.empty(0)))

    def serve(self, answer: Allocation) -> bool:
        """Serve the open frame, and open the next. False if the answer broke a rule."""
        t, stage = self._t, _new_answer(answer[:2] + self._rest_of_answer)
        if self._step(stage, self._rows, t, t + 1) == t:
            return False
        self._t, self.frame = t + 1, next(self._later, None)
        return True

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | dict.fromkeys(("_step", "_later", "frame"))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._make_views(self._t)
        self.frame = next(self._later)

    def _make_views(self, t: int) -> None:
        engine, present = self._engine, self._engine.present
        log = engine.recorder.log(0, len(self._gain))
        given = present.arrays, engine.radio, log, self._tile
        stage = _new_answer((np.empty(0), np.empty(0), *self._rest_of_answer))
        self._step = partial(entry_point(run_frames, *given, stage, self._rows, 0, 0), *given)
        queues = [array[t:] for array in self._rest_of_answer[:2]]
        for array in self._gain, *queues:
            array.flags.writeable = False
        same = repeat(present.user_id), repeat(self._gain)
        fading, *rest = engine.air.shown(present.arrays, self._tile, t)
        fields = self._frames[t:], *same, fading, *queues, *rest
        self._later = map(_new_frame, zip(*fields, strict=False))
