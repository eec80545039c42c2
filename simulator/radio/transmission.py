"""One transmission of an NR block, new or repeated: its true SINR, its BLER, and the draw."""

from typing import Any

import numpy as np

from ..mac.queues import Record
from ..mac.radio import Arrays, Tile
from ..numerics.compiling import inlined, subroutine
from ..numerics.draws import BLOCK_ERROR, FIRST_PRB, stream, uniform
from ..recording.tallies import block_fails
from .harq import NEVER, Attempt, Sender, combine, fill_block, postpone
from .nr_state import next_attempt_frame

MAX_TRANSMISSIONS = 8
"""Of one block, each of which has its own draws."""

_ROUNDING = 1 + 1e-9


@inlined
def transmit_new(
    radio: Any, arrays: Arrays, log: Any, tile: Tile, row: int, t: int, bits: float
) -> None:
    """Send the block that was last chosen for this user, unless it has no `bits`."""
    frame, own = tile.first_frame + t, arrays.radio
    records = arrays.users[row], arrays.queues[row], arrays.tallies[row], own.entities[row]
    sender = Sender(*records, own.sent[row], log, radio.latency_steps)
    entity, csi, number = sender.entity, arrays.radio.csi[row], sender.entity.next_block
    block = _block(arrays.radio.blocks[row], number)
    attempt = Attempt(number, 0.0, False, 0, 0, NEVER)
    if bits:
        block.mcs, block.prbs, block.control_prbs = csi.mcs, csi.prbs, csi.control_prbs
        block.power_w_per_hz = csi.sinr * radio.link.noise_w_per_hz / arrays.links[row].gain
        block.first_frame, block.due_frame = frame, NEVER
        block.feedback_frame = next_attempt_frame(radio.schedule, frame)
        block.sinr, block.error, block.transmissions, block.failures = 0.0, 1.0, 0, 0
        attempt = _attempt(radio, arrays, tile, row, t, number)
        sender.tally.blocks += 1
        sender.tally.failed_blocks += attempt.fails
        entity.next_block += 1
    else:
        sender.tally.unreachable_frames += csi.control_prbs + 1 > radio.link.carrier_prbs
    if fill_block(sender, arrays.batches[row], frame, bits, csi.is_assured != 0, attempt):
        block.due_frame = attempt.next_frame
        entity.due_frame = min(entity.due_frame, attempt.next_frame)
    elif entity.due_frame == NEVER:
        entity.oldest_failed = entity.next_block


@subroutine
def retransmit_due(
    radio: Any,
    arrays: Arrays,
    log: Any,
    tile: Tile,
    row: int,
    t: int,
    prbs: float,
    power_w: float,
) -> tuple[float, float]:
    """Send a user's due blocks that fit these PRBs and this power, and return what is left of both.

    Without a `log`, it only works that out.
    """
    entity, blocks, frame = (
        arrays.radio.entities[row],
        arrays.radio.blocks[row],
        tile.first_frame + t,
    )
    for number in range(entity.oldest_failed, entity.next_block):
        block = _block(blocks, number)
        if block.due_frame > frame:
            continue
        own_prbs = block.prbs + block.control_prbs
        own_w = min(own_prbs * radio.link.prb_hz * block.power_w_per_hz, radio.max_power_w)
        fits = own_prbs <= prbs * _ROUNDING and own_w <= power_w * _ROUNDING
        if fits:
            prbs, power_w = prbs - own_prbs, power_w - own_w
        if log is not None:
            _retransmit(radio, arrays, log, tile, row, t, number, fits, own_w)
    if log is not None:
        _find_next_due(entity, blocks)
    return prbs, power_w


@inlined
def _retransmit(
    radio: Any,
    arrays: Arrays,
    log: Any,
    tile: Tile,
    row: int,
    t: int,
    number: int,
    fits: bool,
    power_w: float,
) -> None:
    frame, own = tile.first_frame + t, arrays.radio
    records = arrays.users[row], arrays.queues[row], arrays.tallies[row], own.entities[row]
    sender = Sender(*records, own.sent[row], log, radio.latency_steps)
    block, tally = _block(arrays.radio.blocks[row], number), arrays.tallies[row]
    if not fits:
        block.due_frame = frame + 1 if postpone(sender, frame, number) else NEVER
        return
    attempt = _attempt(radio, arrays, tile, row, t, number)
    block.due_frame = attempt.next_frame if combine(sender, frame, attempt) else NEVER
    tally.retransmissions += 1
    if not radio.reserved:  # a reservation is counted whole, used or not
        tally.bandwidth_hz_frames += (block.prbs + block.control_prbs) * radio.link.prb_hz
        tally.power_w_frames += power_w


@inlined
def _attempt(radio: Any, arrays: Arrays, tile: Tile, row: int, t: int, number: int) -> Attempt:
    """With e_n the BLER of n transmissions combined, the nth fails with e_n / e_(n-1)."""
    link, block, frame = radio.link, _block(arrays.radio.blocks[row], number), tile.first_frame + t
    own_key = arrays.users[row].key ^ tile.radio.salt
    counter = block.first_frame * MAX_TRANSMISSIONS + block.transmissions
    start = int(uniform(stream(own_key, FIRST_PRB), counter) * link.subbands)
    sinr = arrays.links[row].gain * block.power_w_per_hz / link.noise_w_per_hz
    fading = tile.fading[row * link.subbands : (row + 1) * link.subbands, t]
    block.sinr += link.effective_sinr(block.mcs, block.prbs, start, sinr, fading)
    before, block.error = block.error, link.error_at(block.mcs, block.prbs, block.sinr)

    error, key = min(block.error / before, 1.0), stream(own_key, BLOCK_ERROR)
    fails = block_fails(error, key, counter)
    block.last_frame = frame
    block.transmissions += 1
    block.failures += fails
    is_last = block.transmissions == radio.schedule.max_transmissions
    next_frame = NEVER if is_last else next_attempt_frame(radio.schedule, frame)
    return Attempt(number, error, fails, key, counter, next_frame)


@inlined
def _find_next_due(entity: Record, blocks: np.ndarray) -> None:
    oldest, entity.due_frame = entity.next_block, NEVER
    for number in range(entity.next_block - 1, entity.oldest_failed - 1, -1):
        due_frame = _block(blocks, number).due_frame
        if due_frame != NEVER:
            oldest, entity.due_frame = number, min(entity.due_frame, due_frame)
    entity.oldest_failed = oldest


@inlined
def _block(blocks: np.ndarray, number: int) -> Record:
    return blocks[np.uint64(number & (len(blocks) - 1))]
