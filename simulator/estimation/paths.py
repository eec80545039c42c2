"""The compiled loop of an ensemble: copies of some queues, taken through the engine's step."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..engine.step import open_frame, serve_frame
from ..mac.grants import PythonAnswer
from ..mac.policy import Policy
from ..mac.queues import Record, backlog_bits, frames_left
from ..mac.radio import Arrays, Radio, Tile
from ..mac.sharing import SharedBand
from ..numerics.compiling import inlined, lean_kernel, portable, with_methods
from ..numerics.draws import stream, uniform
from ..recording.tallies import Fate
from .luck import Randomness, draw_frame
from .selection import AGES, Workspace, select

SELECT, OPEN, SERVE, SAVE, RESTORE = 1, 2, 4, 8, 16
"""The last two come first: path 0 is kept in path 1, or goes back to it to be a probe."""

PROBED_FRAMES = 128
"""The longest that a probe follows a packet."""

CLIMBS = 32
SUMS = np.dtype(
    [
        ("late", "f8"),  # packets of the path in hand,
        ("late_row", "i8"),  # and a user who lost one
        ("late_chance", "f8"),  # lately, of any in a frame
        ("longest_climb", "f8"),  # the most frames for which a path has been rare
        ("probed_frames", "i8"),  # unhurried packets that end within so many are left to probes
        ("probed_row", "i8"),  # the user whom a probe follows,
        ("probed_entry", "i8"),  # and the frame in which its packets enter
        ("probed", "f8", (2,)),  # those corrupted, as of that frame and of the one before
    ]
)

_FORGETTING = 0.01  # a frame, of `late_chance`


class Paths(NamedTuple):
    """The first index of the first group is the path. The rest are shared, or working space."""

    paths: np.ndarray
    queues: np.ndarray
    batches: np.ndarray
    reports: np.ndarray
    is_on: np.ndarray
    fading: np.ndarray
    rows: np.ndarray
    radio: Any

    users: np.ndarray
    links: np.ndarray
    grants: np.ndarray
    tallies: np.ndarray
    arrivals: np.ndarray
    latency: np.ndarray
    queued: np.ndarray
    late_by_climb: np.ndarray
    """By class, and by the binary digits of the frames for which the path had been rare."""
    sums: np.ndarray
    space: Workspace


class Stretch(NamedTuple):
    """Frames that are numbered from 0, as `t`. The arrays are by span of the timeline and user."""

    first_frame: int
    split_from: int
    """Until then one path goes alone, so that queues and allocators settle."""
    tally_from: int
    span_at: np.ndarray
    present: np.ndarray
    gain: np.ndarray
    work_per_bit: np.ndarray
    randomness: Randomness
    draws: Any
    """The radio's own."""
    sizes_bits: np.ndarray
    key: int
    tilt: float
    """The share of the paths that are given rarer luck than their number would meet."""


@with_methods
class WeightedLog(NamedTuple):
    """The `Outcomes` of a path. A block's chance of failing is added in place of a draw."""

    weight: float
    latency: np.ndarray
    queued: np.ndarray
    sums: np.ndarray

    def damage(self, damaged: float, block_error: float, key: int, counter: int) -> float:
        return damaged + (1 - damaged) * block_error

    def settle(self, user: Record, tally: Record, fate: Fate) -> None:
        if fate.late:
            tally.late += self.weight
            self.sums[0].late, self.sums[0].late_row = self.sums[0].late + 1, user.id
            return
        sums, entered, damaged = self.sums[0], fate.entered_frame, fate.damaged
        self.latency[user.user_class, fate.latency_bin] += self.weight * (1 - damaged)
        self.queued[user.user_class, fate.queued_frames] += self.weight * (1 - damaged)
        if fate.unhurried and fate.frame - entered < sums.probed_frames:
            if user.id == sums.probed_row and 0 <= sums.probed_entry - entered < 2:
                sums.probed[sums.probed_entry - entered] += damaged
            damaged = 0.0
        tally.corrupted += self.weight * damaged
        tally.delivered += self.weight * (1 - damaged)


@with_methods
class Shared(NamedTuple):
    """Makes the grant stage of a compiled policy."""

    policy: Policy
    band_hz: np.ndarray
    """By span."""
    power_w: float

    def stage(self, span: int, path: int, reports: np.ndarray, grants: np.ndarray) -> Any:
        return SharedBand(self.policy, reports, self.band_hz[span], self.power_w)


@with_methods
class Answers(NamedTuple):
    """Makes the grant stage of answers from Python: one for each path, or one for each span."""

    by_path: bool
    values: np.ndarray
    """For each answer, rows of bandwidth, power, block error and its Qinv."""
    backlog_bits: np.ndarray
    """With `frames_left`, what each path's allocator is shown."""
    frames_left: np.ndarray
    max_power_w: float
    band_hz: float

    def stage(self, span: int, path: int, reports: np.ndarray, grants: np.ndarray) -> Any:
        answer = self.values[path if self.by_path else span]
        for row, grant in enumerate(grants):
            grant.block_error, grant.q_inv = answer[2, row], answer[3, row]
        shown = self.backlog_bits[path : path + 1], self.frames_left[path : path + 1]
        return PythonAnswer(answer[0], answer[1], *shown, self.max_power_w, self.band_hz)


@lean_kernel
def advance(
    state: Paths,
    stretch: Stretch,
    radio: Radio,
    granting: Any,
    start: int,
    stop: int,
    first_path: int,
    stop_path: int,
    parts: int,
) -> bool:
    """Do these `parts` of frames `start` to `stop`, for some paths. False if a policy failed."""
    paths, sums = state.paths, state.sums[0]
    if parts & (SAVE | RESTORE):
        _copy_path(state, radio, int(parts & SAVE == 0), int(parts & SAVE != 0))
        radio.forget_report(radio.state_of_path(state.radio, 0), sums.probed_row)
        sums.probed[0] = sums.probed[1] = 0.0
    for t in range(start, stop):
        if parts & RESTORE and has_ended(sums, state.queues[0], stretch.first_frame + t):
            break
        span, key = stretch.span_at[t], stream(stretch.key, t)
        if parts & SELECT:
            _begin_frame(state, stretch, radio, t, key)
            if t == start or span != stretch.span_at[t - 1]:
                _begin_span(state, stretch, radio, t)
        for p in range(first_path, min(stop_path, 1 if t < stretch.split_from else len(paths))):
            path, queues, batches = paths[p], state.queues[p], state.batches[p]
            arrays, salt = arrays_of(state, radio, p), stream(stream(key, p), -1)
            tile = tile_of(state, stretch, radio, p, t, salt)
            stage = granting.stage(span, p, state.reports[p], state.grants)
            if parts & OPEN:
                own = stretch.present[span], path, queues, state.is_on[p], stream(key, p)
                draw_frame(stretch.randomness, t, *own, tile.arrivals[:, 0], tile.fading[:, 0])
                open_frame(arrays, radio, tile, stage, state.rows[p], 0)
            if parts & SERVE:
                weight, sums.late, sums.late_row = path.weight * (t >= stretch.tally_from), 0.0, -1
                log = WeightedLog(weight, state.latency, state.queued, state.sums)
                if serve_frame(arrays, radio, log, tile, stage, state.rows[p], 0)[0] < 0:
                    return False
                if sums.late:
                    sums.late_chance += _FORGETTING * path.weight
                    of_class = state.late_by_climb[state.users[sums.late_row].user_class]
                    of_class[int(math.log2(path.rare_frames + 1))] += weight * sums.late
                path.late_row = sums.late_row
                if t + 1 >= stretch.split_from:
                    _judge(path, queues, batches, state.is_on[p], stretch, t)
    return True


@portable
def has_ended(sums: Record, queues: np.ndarray, frame: int) -> bool:
    """Whether a probe's packets have entered and are gone."""
    queue = queues[sums["probed_row"]]
    return frame > sums["probed_entry"] and queue["batches"] + queue["in_flight"] == 0


@portable
def arrays_of(state: Paths, radio: Radio, p: int) -> Arrays:
    own = state.queues[p], state.batches[p], state.grants, state.tallies
    return Arrays(state.users, state.links, *own, radio.state_of_path(state.radio, p))


@portable
def tile_of(state: Paths, stretch: Stretch, radio: Radio, p: int, t: int, salt: int) -> Tile:
    """Frame `t` alone, as one path meets it."""
    given, first = stretch.randomness.given_fading, stretch.first_frame
    fading = given[t] if len(given) else state.fading[p]
    draws = radio.draws_of_path(stretch.draws, first, t, stretch.span_at[t], salt)
    return Tile(first + t, state.arrivals, fading, stretch.sizes_bits, draws)


@inlined
def _begin_frame(state: Paths, stretch: Stretch, radio: Radio, t: int, key: int) -> None:
    paths, sums = state.paths, state.sums[0]
    sums.late_chance *= 1 - _FORGETTING
    if t < stretch.split_from:
        paths[0].luck = 1 - uniform(key, -1)
    else:
        select(paths, state.space, 0.3 * sums.late_chance, stretch.tilt, stream(key, -1))
        for p, path in enumerate(paths):
            sums.longest_climb = max(sums.longest_climb, path.rare_frames)
            if path.parent != p:
                _copy_path(state, radio, path.parent, p)


@inlined
def _begin_span(state: Paths, stretch: Stretch, radio: Radio, t: int) -> None:
    span = stretch.span_at[t]
    for row, link in enumerate(state.links):
        link.gain = stretch.gain[span, row]
        for p in range(1 if t < stretch.split_from else len(state.paths)):
            state.reports[p, row].gain, queue = link.gain, state.queues[p, row]
            if not stretch.present[span, row]:  # its packets are abandoned
                queue.batches = 0
                radio.forget(radio.state_of_path(state.radio, p), row)


@inlined
def _copy_path(state: Paths, radio: Radio, parent: int, child: int) -> None:
    for row, queue in enumerate(state.queues[parent]):
        state.queues[child, row], state.reports[child, row] = queue, state.reports[parent, row]
        state.is_on[child, row] = state.is_on[parent, row]
        radio.copy_state(state.radio, parent, child, row)
        for n in range(queue.batches):
            state.batches[child, row, n] = state.batches[parent, row, n]


@inlined
def _judge(
    path: Record,
    queues: np.ndarray,
    batches: np.ndarray,
    is_on: np.ndarray,
    stretch: Stretch,
    t: int,
) -> None:
    """Set the path's age and work. A burst counts for some of the packets yet to come."""
    frame, work_per_bit = stretch.first_frame + t, stretch.work_per_bit[stretch.span_at[t]]
    age = work = 0.0
    for row, queue in enumerate(queues):
        if queue.batches:
            age = max(age, 1 - (frames_left(queue, batches[row], frame) - 1) / queue.service_frames)
            work += work_per_bit[row] * backlog_bits(queue, batches[row])
        source = stretch.randomness.sources[row]
        if source.stop_chance and is_on[row]:
            ahead = min(1 / source.stop_chance, queue.service_frames) / 2
            work += work_per_bit[row] * ahead * source.packets_when_on * queue.packet_bits
    path.age, path.work = math.ceil(age * AGES), work
