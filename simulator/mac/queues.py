"""A user's deadline queue: an array of batches, oldest first, and a record about them."""

from typing import Any

import numpy as np

from ..numerics.compiling import inlined

MAX_BATCH = 2**20

BATCH = np.dtype([("entered_frame", "i8"), ("number", "i8"), ("packets", "i4"), ("bits", "i4")])
"""Packets of one size that entered in one frame.

`number + packets` is the oldest one's id, for its error draw. No other packet of its user has it.
"""

QUEUE = np.dtype(
    [
        ("batches", "i8"),
        ("whole_bits", "f8"),  # of all its packets, with what has been sent of the oldest
        ("head_left_bits", "f8"),  # to send of the oldest packet; 0 until some of it has been
        ("head_damaged", "f8"),  # the chance, in a run 0 or 1, that a block with some of it failed
        ("injected", "i8"),  # packets that enter with the next frame, besides its traffic
        ("in_flight", "i8"),  # packets that have left it whole, and wait for a retransmission
        ("service_frames", "i8"),
        ("errors_per_block", "i8"),
        ("packet_bits", "i8"),
        # Where its packets differ in size, the part of a table that they take in turn.
        ("sizes_start", "i8"),
        ("sizes_stop", "i8"),
        ("next_size", "i8"),
    ]
)

Record = Any
"""One element of a structured array in compiled code, where its fields are attributes."""

ByFrame = np.ndarray | tuple[Any]
"""A value for each of some frames. One frame's goes in a tuple, so that the loop compiles away."""


@inlined
def arrive(
    queue: Record, batches: np.ndarray, sizes_bits: np.ndarray, first_frame: int, arrivals: ByFrame
) -> int:
    """Append the packets of consecutive frames, and return how many. `batches` must have room."""
    end, total, total_bits = np.uint64(queue.batches), 0, 0
    injected, queue.injected, bits = queue.injected, 0, queue.packet_bits
    if queue.sizes_stop:
        for t in range(len(arrivals)):
            frame = first_frame + t
            for behind in range(arrivals[t] + injected - 1, injected - 1, -1):
                own_bits = next_size_bits(queue, sizes_bits)
                _fill(batches[end], frame, behind, 1, own_bits)
                end, total_bits = end + np.uint64(1), total_bits + own_bits
            if injected:
                _fill(batches[end], frame, 0, injected, bits)
                end, total_bits = end + np.uint64(1), total_bits + injected * bits
            total, injected = total + arrivals[t] + injected, 0
    else:
        # Frames without packets are overwritten, which spares a branch that cannot be predicted.
        total = arrivals[0] + injected
        _fill(batches[end], first_frame, 0, total, bits)
        end = second = end + np.uint64(total > 0)
        for t in range(1, len(arrivals)):
            batches[end].entered_frame = t
            end += np.uint64(arrivals[t] > 0)
        for batch in batches[second:end]:
            packets = arrivals[np.uint64(batch.entered_frame)]
            _fill(batch, first_frame + batch.entered_frame, 0, packets, bits)
            total += packets
        total_bits = total * bits
    queue.batches, queue.whole_bits = end, queue.whole_bits + total_bits
    return total


@inlined
def next_size_bits(queue: Record, sizes_bits: np.ndarray) -> int:
    bits, following = sizes_bits[queue.next_size], queue.next_size + 1
    queue.next_size = following if following < queue.sizes_stop else queue.sizes_start
    return bits


@inlined
def _fill(batch: Record, frame: int, packets_behind: int, packets: int, bits: int) -> None:
    batch.entered_frame, batch.number = frame, frame * MAX_BATCH + packets_behind
    batch.packets, batch.bits = packets, bits


@inlined
def backlog_bits(queue: Record, batches: np.ndarray) -> float:
    left_bits = queue.head_left_bits
    return queue.whole_bits - batches[0].bits * (left_bits > 0) + left_bits


@inlined
def frames_left(queue: Record, batches: np.ndarray, frame: int) -> int:
    """Service frames left to the oldest packet, this one included. The queue must hold one."""
    return batches[0].entered_frame + queue.service_frames - frame


def packets_queued(queues: np.ndarray, batches: np.ndarray) -> np.ndarray:
    in_use = np.arange(batches.shape[1]) < queues["batches"][:, None]
    return batches["packets"].sum(axis=1, where=in_use) + queues["in_flight"]
