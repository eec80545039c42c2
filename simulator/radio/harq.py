"""HARQ with chase combining: one user's blocks in flight, and the packets that wait for them.

A block's fate is drawn as it is sent. Packets are settled at once, unless a block with some of
their bits has failed and can go again in time for them.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..mac.queues import Record
from ..numerics.compiling import inlined
from ..recording.tallies import Fate
from .instants import CLOCK, TIMED_BATCH

NEVER = 2**62

ENTITY = np.dtype(
    [
        *CLOCK,
        ("next_block", "i8"),  # blocks are numbered, and kept in a ring
        ("oldest_failed", "i8"),  # no block before this one is to go again
        ("oldest_unheard", "i8"),  # the first whose feedback has not been counted
        ("due_frame", "i8"),  # the earliest of its blocks'
        ("sent", "i8"),  # how many `SENT` records it has
        ("credit_prbs", "f8"),  # of a reservation; below zero, it has lent to a retransmission
        ("free_prbs", "i8"),  # what a reservation has for a new block in this TTI
    ]
)
"""A user's HARQ entity."""

BLOCK = np.dtype(
    [
        ("first_frame", "i8"),
        ("last_frame", "i8"),  # of its latest transmission
        ("feedback_frame", "i8"),  # when the station hears of its first
        ("due_frame", "i8"),  # of its next; `NEVER` if there is none
        ("power_w_per_hz", "f8"),
        ("control_prbs", "f8"),
        ("sinr", "f8"),  # the sum of the effective SINRs of its transmissions
        ("error", "f8"),  # the BLER at that sum
        ("mcs", "i2"),
        ("prbs", "i2"),
        ("transmissions", "i2"),
        ("failures", "i2"),
    ]
)

SENT = np.dtype(
    [
        *TIMED_BATCH.descr,
        ("first_block", "i8"),
        ("last_block", "i8"),
        ("queued_frames", "i8"),  # as many as can be, if a retransmission had to wait
        ("damaged", "f8"),  # the chance, in a run 0 or 1, that one of them failed for good
        ("waiting", "i2"),  # for so many of them
        ("is_hurried", "i2"),  # one of them was neither sent at once nor chosen to meet its target
        ("is_late", "i2"),
        ("is_open", "i2"),  # the rest of it is still in the queue, so it is the last record
    ]
)
"""Packets whose bits are in the same blocks."""


class Attempt(NamedTuple):
    """One transmission of a block."""

    block: int
    error: float
    """The chance that it fails, given that those before it did."""
    fails: bool
    key: int
    counter: int
    """With `key`, the draw that decided it."""
    next_frame: int
    """In which it could go again."""


class Sender(NamedTuple):
    """One user's records, and where its packets are counted."""

    user: Record
    queue: Record
    tally: Record
    entity: Record
    sent: np.ndarray
    log: Any
    latency_steps: int
    """Bins of latency in a TTI."""


@inlined
def fill_block(
    sender: Sender, batches: np.ndarray, frame: int, bits: float, is_assured: bool, attempt: Attempt
) -> bool:
    """Move so many bits from the queue into a new block. Returns whether any packet waits for it.

    Then drop the packets for which this was the last frame.
    """
    queue, entity, head, is_awaited = sender.queue, sender.entity, 0, False
    while head < queue.batches:
        batch = batches[head]
        last_frame = batch.entered_frame + queue.service_frames - 1
        if not bits and last_frame > frame:
            break
        is_begun, left = queue.head_left_bits > 0, queue.head_left_bits or float(batch.bits)
        if not is_begun:
            _begin(sender.sent[entity.sent], batch, attempt.block)
            entity.sent += 1
        record = sender.sent[entity.sent - 1]
        if bits:
            record.last_block = attempt.block
            record.queued_frames = max(record.queued_frames, frame - batch.entered_frame)
            record.is_hurried |= not is_assured and frame > batch.entered_frame + 1
            is_awaited |= _carry(sender, record, attempt)
        if bits >= left:
            record.packets = 1 if is_begun else min(batch.packets, int(bits / left))
            bits -= record.packets * left
        elif last_frame > frame:
            queue.head_left_bits = left - bits
            break
        else:
            record.packets, record.is_late, bits = batch.packets, True, 0.0
        record.is_open, queue.head_left_bits = False, 0.0
        batch.packets -= record.packets
        batch.wait_frames -= record.packets * batch.wait_step
        queue.whole_bits -= record.packets * batch.bits
        queue.in_flight += record.packets
        head += batch.packets == 0
        if not record.waiting:
            _settle(sender, record, frame)
            entity.sent -= 1
    for kept in range(queue.batches - head if head else 0):
        batches[kept] = batches[head + kept]
    queue.batches -= head
    return is_awaited


@inlined
def combine(sender: Sender, frame: int, attempt: Attempt) -> bool:
    """Account for a retransmission. Returns whether any packet still waits for the block."""
    is_awaited = False
    for record in sender.sent[: sender.entity.sent]:
        if record.first_block <= attempt.block <= record.last_block:
            record.waiting -= 1
            is_awaited |= _carry(sender, record, attempt)
    _settle_those_done(sender, frame)
    return is_awaited


@inlined
def postpone(sender: Sender, frame: int, block: int) -> bool:
    """Account for a retransmission that found no room. Returns what `combine` does."""
    is_awaited = False
    for record in sender.sent[: sender.entity.sent]:
        if record.first_block <= block <= record.last_block:
            record.queued_frames = sender.queue.service_frames - 1
            if record.entered_frame + sender.queue.service_frames - 1 > frame:
                is_awaited = True
            else:
                record.waiting, record.is_late = record.waiting - 1, True
    _settle_those_done(sender, frame)
    return is_awaited


@inlined
def _begin(record: Record, batch: Record, block: int) -> None:
    record.entered_frame, record.first_block, record.last_block = batch.entered_frame, block, -1
    record.wait_frames, record.wait_step = batch.wait_frames, batch.wait_step
    record.damaged, record.waiting, record.is_late, record.is_open = 0.0, 0, False, True
    record.is_hurried, record.queued_frames = False, 0


@inlined
def _carry(sender: Sender, record: Record, attempt: Attempt) -> bool:
    """Returns whether the packets must wait for another transmission."""
    if attempt.next_frame < record.entered_frame + sender.queue.service_frames:
        record.waiting += attempt.fails
        return attempt.fails
    record.damaged = sender.log.damage(record.damaged, attempt.error, attempt.key, attempt.counter)
    return False


@inlined
def _settle_those_done(sender: Sender, frame: int) -> None:
    sent, kept = sender.sent, 0
    for n in range(sender.entity.sent):
        if sent[n].waiting or sent[n].is_open:
            sent[kept], kept = sent[n], kept + 1
        else:
            _settle(sender, sent[n], frame)
    sender.entity.sent = kept


@inlined
def _settle(sender: Sender, record: Record, frame: int) -> None:
    log, entered, late = sender.log, record.entered_frame, record.is_late != 0
    for n in range(record.packets):
        waited = frame - entered + record.wait_frames - n * record.wait_step
        rounded_up = max(math.ceil(waited * sender.latency_steps - 1e-6), 0)
        latency_bin = min(rounded_up, log.latency.shape[1] - 1)
        times = entered, frame, latency_bin, record.queued_frames
        fate = Fate(*times, late, record.damaged, not record.is_hurried)
        log.settle(sender.user, sender.tally, fate)
    sender.queue.in_flight -= record.packets
