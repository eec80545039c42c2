"""One path's arrivals and fading in one frame, drawn to be as adverse as its luck says.

Two chances describe a frame: that of at least as many packets in all, and that of at least as
deep a fade among the busy users. Both are uniform, and the luck stands for the smaller.
"""

import math
from typing import NamedTuple

import numpy as np

from ..mac.queues import Record
from ..numerics.compiling import inlined
from ..numerics.draws import stream, uniform
from ..numerics.poisson import LARGEST_MEAN, poisson_above
from ..numerics.quantiles import quantile_below
from ..traffic.model import Source

SOURCE = np.dtype([(name, "f8") for name in Source._fields])

_LIGHT = 1e-3  # a path this light may take a likelihood ratio without making the total drift
_TILTED_SHARE = 0.25


class Randomness(NamedTuple):
    """Of a stretch of frames. What no path can redraw is given."""

    sources: np.ndarray
    given_arrivals: np.ndarray
    """By user and frame, on top of those of the sources."""
    given_fading: np.ndarray
    """A `Tile.fading` for each frame. It has no frames where fading is drawn from `quantiles`."""
    quantiles: np.ndarray


@inlined
def draw_frame(
    randomness: Randomness,
    t: int,
    present: np.ndarray,
    path: Record,
    queues: np.ndarray,
    is_on: np.ndarray,
    key: int,
    arrivals: np.ndarray,
    fading: np.ndarray,
) -> None:
    """Fill in the last two unless given, switch the sources in `is_on`, and correct the weight."""
    sources, mean, most = randomness.sources, 0.0, 0.0
    for row, source in enumerate(sources):
        if source.stop_chance:
            chance = source.stop_chance if is_on[row] else source.start_chance
            is_on[row] ^= uniform(key, 8 + len(sources) + row) < chance
        own = source.packets_when_on * (is_on[row] & present[row])
        arrivals[row], mean, most = randomness.given_arrivals[row, t], mean + own, max(most, own)

    fades = len(randomness.given_fading) == 0
    of_arrivals = of_fading = path.luck
    if fades and mean:
        smaller = path.luck / (1 + math.sqrt(1 - path.luck))
        larger = smaller + (1 - smaller) * _second_chance(path, key)
        of_arrivals, of_fading = (smaller, larger) if uniform(key, 0) < 0.5 else (larger, smaller)
    if mean:
        _add_packets(sources, present, is_on, mean, most, of_arrivals, stream(key, 1), arrivals)
    if fades:
        _draw_fading(randomness.quantiles, queues, arrivals, of_fading, key, fading)


@inlined
def _second_chance(path: Record, key: int) -> float:
    """Uniform; but a light path meets a second piece of bad luck more often, and weighs less."""
    chance = 1 - uniform(key, 2)
    if path.weight >= _LIGHT:
        return chance
    depth = 1 / chance - 1 if uniform(key, 3) < _TILTED_SHARE else -math.log(chance)
    chance = math.exp(-depth)
    path.weight *= chance / ((1 - _TILTED_SHARE) * chance + _TILTED_SHARE / (1 + depth) ** 2)
    return chance


@inlined
def _add_packets(
    sources: np.ndarray,
    present: np.ndarray,
    is_on: np.ndarray,
    mean: float,
    most: float,
    chance: float,
    key: int,
    arrivals: np.ndarray,
) -> None:
    """Draw the total, and give each packet to a source in proportion to its rate."""
    packets, drawn = poisson_above(min(mean, LARGEST_MEAN), chance), 0
    while mean > LARGEST_MEAN:
        mean, drawn = mean - LARGEST_MEAN, drawn + 1
        packets += poisson_above(min(mean, LARGEST_MEAN), uniform(key, drawn))
    while packets:
        drawn += 1
        position = uniform(key, drawn) * len(sources)
        row = int(position)
        taken = (position - row) * most < sources[row].packets_when_on * (is_on[row] & present[row])
        arrivals[row], packets = arrivals[row] + taken, packets - taken


@inlined
def _draw_fading(
    quantiles: np.ndarray,
    queues: np.ndarray,
    arrivals: np.ndarray,
    chance: float,
    key: int,
    fading: np.ndarray,
) -> None:
    """The deepest fade of a busy user has this chance, and falls on any of them alike."""
    busy = 0
    for row, queue in enumerate(queues):
        busy += (queue.batches | arrivals[row]) != 0
    deepest = chance if busy < 2 else -math.expm1(math.log1p(-chance) / busy)
    turn = int(uniform(key, 4) * busy) + 1
    for row, queue in enumerate(queues):
        is_busy = (queue.batches | arrivals[row]) != 0
        turn, least = turn - is_busy, deepest * is_busy
        above = (1 - least) * uniform(key, 8 + row) * (not (is_busy & (turn == 0)))
        fading[row] = quantile_below(quantiles, least + above)
