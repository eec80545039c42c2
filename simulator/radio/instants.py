"""Packets that are judged from their own instants, and not from the start of a frame.

A packet *waits* part of a TTI, from being ready until the next one starts. With a wait longer than
its class's slack it has one TTI fewer, so it is queued as if it had entered a TTI earlier, with a
wait below zero. Deadlines then follow from `entered_frame` alone, as on the ideal link.
"""

import numpy as np

from ..mac.queues import BATCH, MAX_BATCH, Record, next_size_bits
from ..numerics.compiling import inlined
from ..numerics.draws import uniform

_WAITS = [("wait_frames", "f8"), ("wait_step", "f8")]
TIMED_BATCH = np.dtype(BATCH.descr + _WAITS)
"""The oldest packet's wait, and by how much each that follows waits less."""

CLOCK = [
    ("slack_frames", "f8"),
    ("aligned_wait_frames", "f8"),  # of every packet; below zero if they come at any instant
    ("has_instants", "i8"),  # whether its traffic model gives the waits; if not, they are uniform
]
"""The fields that `arrive_timed` reads of a user."""

_ROUNDING = 1e-9


@inlined
def arrive_timed(
    queue: Record,
    batches: np.ndarray,
    sizes_bits: np.ndarray,
    frame: int,
    packets: int,
    clock: Record,
    given: tuple[float, float],
    key: int,
) -> int:
    """Append one frame's packets, and return how many. `given` is the first and last one's wait."""
    hurried = 0
    longest = shortest = longest_hurried = shortest_hurried = 0.0
    for n in range(packets):
        if clock.aligned_wait_frames >= 0:
            wait = clock.aligned_wait_frames
        elif clock.has_instants:
            wait = given[0] + (given[1] - given[0]) * n / max(packets - 1, 1)
        else:
            wait = uniform(key, frame * MAX_BATCH + n)
        if wait > clock.slack_frames + _ROUNDING:
            longest_hurried = max(longest_hurried, wait)
            shortest_hurried, hurried = (
                min(shortest_hurried, wait) if hurried else wait,
                hurried + 1,
            )
        else:
            longest, shortest = max(longest, wait), min(shortest, wait) if n > hurried else wait
    sizes = queue, batches, sizes_bits
    _append(*sizes, frame - 1, hurried, longest_hurried - 1, shortest_hurried - 1)
    _append(*sizes, frame, packets - hurried, longest, shortest)
    injected, queue.injected = queue.injected, 0
    _append_batch(queue, batches, frame, injected, queue.packet_bits, 0.0, 0.0)
    return packets + injected


@inlined
def _append(
    queue: Record,
    batches: np.ndarray,
    sizes_bits: np.ndarray,
    frame: int,
    packets: int,
    longest: float,
    shortest: float,
) -> None:
    step = (longest - shortest) / (packets - 1) if packets > 1 else 0.0
    if not queue.sizes_stop:
        _append_batch(queue, batches, frame, packets, queue.packet_bits, longest, step)
    else:
        for n in range(packets):
            bits = next_size_bits(queue, sizes_bits)
            _append_batch(queue, batches, frame, 1, bits, longest - n * step, 0.0)


@inlined
def _append_batch(
    queue: Record,
    batches: np.ndarray,
    frame: int,
    packets: int,
    bits: int,
    wait: float,
    step: float,
) -> None:
    if packets:
        batch, queue.batches = batches[queue.batches], queue.batches + 1
        batch.entered_frame, batch.packets, batch.bits = frame, packets, bits
        batch.wait_frames, batch.wait_step = wait, step
        queue.whole_bits += packets * bits
