"""What a run's packets and fading had no part in: who was there, with what gains and grants."""

import bisect
from collections.abc import Iterable
from operator import attrgetter
from typing import Any, NamedTuple, Self

import numpy as np

from ..channel.jakes import slowest_m_per_s
from ..engine.engine import Engine
from ..mac.answers import Allocation
from ..mac.policy import Policy

_MOST_VALUES = 2_000_000  # users times spans; past this, neighbouring spans are merged
_SPAN_AS_USERS = 25  # what a span's own record takes in memory
_ALLOCATOR_COPIES = 16
_ENDLESS_FRAMES = 2**32


class Band(NamedTuple):
    policy: Policy
    band_hz: float


class Span(NamedTuple):
    """Frames in which nothing changed. The arrays are the run's own, and are never written to."""

    start: int
    stop: int
    user_id: np.ndarray
    gain: np.ndarray
    speeds_m_per_s: np.ndarray | None
    """Left out where the fading does not depend on them."""
    grants: Allocation | Band | None
    """None for an allocator that answers each frame in Python."""


class Timeline:
    def __init__(self, engine: Engine) -> None:
        self.engine, self.spans = engine, list[Span]()
        self.keys, self.user_class = list[int](), list[int]()
        """Of every user seen, by id."""
        self.injections: list[tuple[int, int, int]] = []
        """The frame, the user and the packets."""
        self.upsets: list[tuple[int, int]] = []
        """The frames in which losses may gather: users lacked a grant, or packets were injected."""
        self.upset_users: set[int] = set()
        self.allocators: list[tuple[int, Any]] = []
        """Copies of one that answers in Python, each after the frame that it had come to."""
        self.changes = self._values = 0
        scenario = engine.scenario
        self.deadline_frames = max(own.scenario.service_frames for own in engine.traffic)
        self.is_probed = engine.air.is_blind and engine.fading.is_gaussian
        """If so, the corruption of packets that were not hurried is left to probes."""
        self.latency_bins = [scenario.latency_bins_of(own.scenario) for own in engine.traffic]
        """Up to each class's deadline."""
        self.wait_frames = scenario.control_period_frames - 1
        self.wait_frames += scenario.frame.count(scenario.control.delay_ms / 1e3)

    def add(self, frames: range, gain: np.ndarray, grants: Allocation | Band | None) -> None:
        """Note frames that the engine has just served."""
        engine, spans = self.engine, self.spans
        present, last = engine.present, spans[-1] if spans else None
        for user_id, packets in engine.injections:
            self.injections.append((frames.start, user_id, packets))
            self._upset(frames.start, frames.start, [user_id])
        if isinstance(grants, Allocation) and np.count_nonzero(grants[0] * grants[1]) < len(gain):
            unserved = present.user_id[grants.bandwidth_hz * grants.power_w == 0]
            self._upset(frames.start, frames.stop, unserved.tolist())
        if last and last.gain is gain and _are_same(last.grants, grants):
            spans[-1] = last._replace(stop=frames.stop)
            return
        if (seen := present.user_id.item(-1) + 1) > len(self.keys):
            self._add_users(seen, frames.start)
        speeds = None if engine.fading.is_memoryless else engine.state["speeds"].copy()
        spans.append(Span(frames.start, frames.stop, present.user_id, gain, speeds, grants))
        self.changes, self._values = self.changes + 1, self._values + len(gain) + _SPAN_AS_USERS
        if self._values > _MOST_VALUES:
            self._merge_pairs()

    @classmethod
    def standing(cls, engine: Engine, gain: np.ndarray, grants: Allocation | Band) -> Self:
        """For sizing: the engine's users keep these gains, and fade as slowly as any user does."""
        timeline = cls(engine)
        engine.state["speeds"][:] = slowest_m_per_s(engine.scenario)
        timeline.add(range(_ENDLESS_FRAMES), gain, grants)
        return timeline

    def wants_allocator(self, frame: int) -> bool:
        return frame * _ALLOCATOR_COPIES >= len(self.allocators) * self.engine.scenario.frames

    def during(self, frames: range) -> list[Span]:
        first = bisect.bisect(self.spans, frames.start, key=attrgetter("stop"))
        stop = bisect.bisect_left(self.spans, frames.stop, key=attrgetter("start"))
        return self.spans[first:stop]

    def _add_users(self, seen: int, frame: int) -> None:
        present, known = self.engine.present, len(self.keys)
        self.keys += [0] * (seen - known)
        self.user_class += [0] * (seen - known)
        for row in range(present.user_id.searchsorted(known), len(present.user_id)):
            self.keys[present.user_id[row]] = present.keys[row]
            self.user_class[present.user_id[row]] = present.user_class[row]
        if frame and self.wait_frames:
            self._upset(frame, frame + self.wait_frames, range(known, seen))

    def _upset(self, start: int, stop: int, user_ids: Iterable[int]) -> None:
        stop += self.deadline_frames
        if self.upsets and start <= self.upsets[-1][1]:
            start, before = self.upsets.pop()
            stop = max(stop, before)
        self.upsets.append((start, stop))
        self.upset_users.update(user_ids)

    def _merge_pairs(self) -> None:
        """One of two neighbours stands for both, picked in proportion to its length."""
        rng, merged = np.random.default_rng([self.engine.seed, 4, self.changes]), list[Span]()
        for n, span in enumerate(self.spans):
            if n % 2 and merged[-1].stop == span.start:
                before = merged.pop()
                kept = before if rng.integers(before.start, span.stop) < before.stop else span
                span = kept._replace(start=before.start, stop=span.stop)
            merged.append(span)
        self.spans[:] = merged
        self._values = min(
            sum(len(span.gain) + _SPAN_AS_USERS for span in merged), self._values // 2
        )


def _are_same(before: Allocation | Band | None, now: Allocation | Band | None) -> bool:
    if isinstance(before, Band) and isinstance(now, Band):
        return before.band_hz == now.band_hz
    return before is now
