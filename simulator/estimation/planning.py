"""How an effort is spent: on how many windows, with ensembles of what size and length.

Effort is counted in user-frames and never in seconds, so that a seed gives the same estimate.
"""

import math
from typing import NamedTuple

import numpy as np

from ..mac.queues import BATCH
from .ensemble import copy_of
from .timeline import Band, Timeline
from .windows import Lengths

SECOND = 4e7
"""The effort that takes one core about a second."""

_PATH_EFFORT = 5  # of one frame of a path, beyond its users
_PYTHON_EFFORT, _COPIED_OBJECT_EFFORT = 1000, 40  # of that frame, where Python answers it
_SETUP_EFFORT = 6000  # of an ensemble, and of a window
_RUN_SHARE, _SPAN_EFFORT = 0.27, 2000  # a run's frame over a path's, and a span of a run

_PROBE_EFFORT, _PROBE_FRAMES = 1500, 8  # its fading and Python's part, and its frames on average
_PROBES_SHARE = 0.4  # of the effort, where there are probes

_LEAST_WINDOWS, _USUAL_WINDOWS, _PROBED_WINDOWS, _MANY_WINDOWS = 8, 32, 256, 2000
_LEAST_PATHS, _ENOUGH_PATHS, _MOST_PATHS = 32, 128, 1024
_MOST_BATCHES = 4_000_000  # in all the queues of an ensemble, which bounds its memory
_LEAD_DEADLINES = 4
_LEAST_ALONE_FRAMES = 400  # for a compiled policy: four times what its average rate remembers


class Round(NamedTuple):
    windows: int
    paths: int
    stride: int
    """Where users are apart, a window takes one in so many."""
    window_effort: float
    probes: float
    """For each ensemble."""


class Planner:
    def __init__(self, timeline: Timeline) -> None:
        spans, engine, deadline = timeline.spans, timeline.engine, timeline.deadline_frames
        self.in_python = spans[0].grants is None
        self.users_are_apart = not (self.in_python or isinstance(spans[0].grants, Band))
        """Under grants that stand, each user has ensembles of its own."""
        frames = np.array([span.stop - span.start for span in spans])
        users = np.array([len(span.gain) for span in spans])
        self._users, self._end = frames @ users / frames.sum(), spans[-1].stop
        self._ensembles = self._users if self.users_are_apart else 1
        burst = min(max(own.burst_frames for own in engine.traffic), _LEAD_DEADLINES * deadline)
        self.lead = _LEAD_DEADLINES * max(deadline, round(burst)) + timeline.wait_frames

        self._report_frames = engine.air.report_frames
        self._replica_effort = self._users * engine.fading.replica_effort
        packets = np.array([own.packets_per_frame for own in engine.traffic])[timeline.user_class]
        self._frame_effort = self._users * (1 + engine.air.packet_effort * packets.mean())
        self._frame_effort += _PYTHON_EFFORT * self.in_python
        self.run_effort = _RUN_SHARE * frames.sum() * self._frame_effort
        self.run_effort /= 1 + self.users_are_apart
        self.run_effort += _SPAN_EFFORT * timeline.changes
        """About what the run itself took."""
        self._frame_effort += _PATH_EFFORT * self._ensembles
        if self.in_python:
            self._frame_effort += _copying_effort(timeline.allocators[-1][1])

        own_bytes = sum(np.dtype(dtype).itemsize for dtype in engine.air.state)
        batches = (engine.queue_rows * engine.air.batch.itemsize + own_bytes) // BATCH.itemsize
        rows = (1 if self.users_are_apart else users.max()) * (batches + 10)
        self._least_paths = _LEAST_PATHS // (1 + self.in_python)
        self._most_paths = min(_MOST_PATHS, _MOST_BATCHES // rows)
        # Paths share their fading on such a link, so without a source they would all be alike.
        if engine.air.is_blind and not any(own.source for own in engine.traffic):
            self._least_paths = self._most_paths = 1
        self._probes_share = _PROBES_SHARE * timeline.is_probed
        # What no path can redraw takes more windows to meet, and what is rare in it takes many.
        self._windows = _USUAL_WINDOWS * (1 if all(own.source for own in engine.traffic) else 4)
        if any(own.has_rare_stretches for own in engine.traffic) or not engine.fading.is_memoryless:
            self._windows = _MANY_WINDOWS
        # Probes find most of what fades do, and bursts in a shared band take larger ensembles.
        if timeline.is_probed and self._most_paths > 1 and not self.users_are_apart:
            self._windows = _PROBED_WINDOWS

    @property
    def lengths(self) -> Lengths:
        is_compiled = not (self.users_are_apart or self.in_python)
        alone = max(4 * self.lead, _LEAST_ALONE_FRAMES) if is_compiled else 2 * self.lead
        alone = max(alone, self._report_frames + self.lead)
        tallied = 2 * self.lead if self._most_paths > 1 else alone
        return Lengths(*(min(frames, self._end) for frames in (alone, self.lead, tallied)))

    def round(self, effort: float, windows: int | None = None) -> Round:
        """About so many windows; fewer where the least ensembles are too much for the effort."""
        windows, (alone, lead, tallied) = windows or self._windows, self.lengths
        fixed = alone * self._frame_effort + sum(self.lengths) * self._replica_effort
        fixed += _SETUP_EFFORT * (self._ensembles + 1)
        per_path = (lead + tallied) * self._frame_effort
        fixed, per_path = (own / (1 - self._probes_share) for own in (fixed, per_path))
        paths = min((effort / windows - fixed) / per_path, self._most_paths)
        # In a shared band losses build up slowly, and a small ensemble loses its way to them.
        is_small = paths < _ENOUGH_PATHS and not self.users_are_apart
        if is_small and _USUAL_WINDOWS <= windows < _PROBED_WINDOWS:
            return self.round(effort, windows // 2)
        paths = max(int(paths), self._least_paths)
        each = fixed + paths * per_path
        stride = math.ceil(each * min(windows, _USUAL_WINDOWS) / effort - 0.01)
        stride = max(1, min(stride, int(self._ensembles)))
        probe_effort = _PROBE_EFFORT * self._ensembles + _PROBE_FRAMES * self._frame_effort
        probes = self._probes_share * each / probe_effort
        return Round(int(effort * stride / each + 1e-9), paths, stride, each / stride, probes)

    def affords(self, effort: float) -> bool:
        return self.round(effort).windows >= _LEAST_WINDOWS

    def worthwhile(self, effort: float, most: float) -> float:
        """This effort, doubled until its round is large enough to be of use; or the most."""
        while effort < most / 2:
            windows, paths, stride, *_ = self.round(effort)
            enough = self.users_are_apart or self.in_python or self._most_paths == 1
            enough |= paths * windows >= _ENOUGH_PATHS * _LEAST_WINDOWS
            if enough and windows >= 2 * _LEAST_WINDOWS and stride == 1:
                return effort
            effort *= 2
        return most


def _copying_effort(allocator: object) -> float:
    copied: dict[int, object] = {}
    copy_of(allocator, np.random.default_rng(0), copied)
    held_bytes = sum(getattr(value, "nbytes", 0) for value in copied.values())
    listed = sum(len(value) for value in copied.values() if isinstance(value, list | dict))
    return _COPIED_OBJECT_EFFORT * (len(copied) + listed / 4) + held_bytes / 200
