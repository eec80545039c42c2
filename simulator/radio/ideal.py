"""The radio of a link model without memory: nothing is reported, and nothing is sent twice."""

import math
from collections.abc import Iterable
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from ..link import LinkModel
from ..link.budget import rounded_up
from ..mac.grants import sinr_of
from ..mac.queues import ByFrame, Record, arrive
from ..mac.radio import Arrays, Taken, Tile
from ..numerics.compiling import inlined, lean_kernel, with_methods
from ..numerics.draws import BLOCK_ERROR, PACKET_ERROR, stream
from ..recording.tallies import Fate, Outcomes, block_fails
from .interface import AirInterface


class IdealInterface(AirInterface):
    def shown(self, arrays: Arrays, tile: Tile, start: int) -> tuple[Iterable[Any], ...]:
        fading = tile.fading.T[start:].copy()
        fading.flags.writeable = False
        return fading, repeat(None), repeat(math.inf)


@with_methods
class IdealRadio(NamedTuple):
    """`mac.radio` has the interface."""

    link: LinkModel

    @property
    def field_classes(self) -> tuple[type, ...]:
        return type(self), type(self.link)

    def sending_frames(self, first_frame: int, frames: int) -> int:
        return frames

    def enter(self, arrays: Arrays, tile: Tile, row: int, t: int) -> int:
        frame, packets = tile.first_frame + t, (tile.arrivals[row, t],)
        return arrive(arrays.queues[row], arrays.batches[row], tile.sizes_bits, frame, packets)

    def known_fading(self, arrays: Arrays, tile: Tile, row: int, t: int) -> float:
        return tile.fading[row, t]

    def retransmit(self, arrays: Arrays, log: Any, tile: Tile, t: int) -> Taken:
        return Taken(0.0, 0.0, False)

    def expected_nats(self, mean_sinr: float, fading: float) -> float:
        return self.link.expected_nats(mean_sinr, fading)

    def acknowledge(self, own: Any, row: int, report: Record) -> None:
        pass

    def need_hz(self, own: Any, row: int, report: Record, bits: float, q_inv: float) -> float:
        return self.link.bandwidth_for(bits, report.nats, q_inv)

    def whole_blocks_hz(self, bandwidth_hz: float) -> float:
        return rounded_up(bandwidth_hz, self.link.resource_block_hz)

    def fill_share(self, own: Any, row: int, report: Record) -> float:
        return self.link.block_bits(report.granted_hz, report.nats, report.block_q_inv)

    def fill_grants(self, arrays: Arrays, tile: Tile, t: int, busy: Any, free_hz: float) -> None:
        for row in busy:
            grant, gain = arrays.grants[row], arrays.links[row].gain
            grant.block_bits = _choose_block(self.link, grant, gain, tile.fading[row, t])

    def transmit(self, arrays: Arrays, log: Any, tile: Tile, row: int, t: int, bits: float) -> None:
        frame, fading = tile.first_frame + t, (tile.fading[row, t],)
        _transmit(arrays, self.link, log, row, arrays.batches[row], frame, (bits,), fading)

    def serve_alone(
        self, arrays: Arrays, log: Any, tile: Tile, row: int, batches: Any, blocks: Any
    ) -> None:
        queue, fading, first_frame = arrays.queues[row], tile.fading[row], tile.first_frame
        for kept in range(queue.batches):
            batches[kept] = arrays.batches[row, kept]
        packets = arrive(queue, batches, tile.sizes_bits, first_frame, tile.arrivals[row])
        arrays.tallies[row].generated += packets
        _choose_blocks(self.link, arrays.grants[row], arrays.links[row].gain, fading, blocks)
        _transmit(arrays, self.link, log, row, batches, first_frame, blocks, fading)
        for kept in range(queue.batches):
            arrays.batches[row, kept] = batches[kept]

    def state_of_path(self, own: Any, path: int) -> Any:
        return None

    def draws_of_path(self, draws: Any, first_frame: int, t: int, span: int, salt: int) -> Any:
        return None

    def copy_state(self, own: Any, parent: int, child: int, row: int) -> None:
        pass

    def forget_report(self, own: Any, row: int) -> None:
        pass

    def forget(self, own: Any, row: int) -> None:
        pass


@inlined
def _choose_blocks(
    link: LinkModel, grant: Record, gain: float, fading: np.ndarray, blocks: np.ndarray
) -> None:
    """The bits that a user is sent under its grant, in frames with this fading."""
    sinr, bandwidth_hz, q_inv = sinr_of(link, grant, gain), grant.bandwidth_hz, grant.q_inv
    for t in range(len(blocks)):
        blocks[t] = link.block_bits(bandwidth_hz, link.expected_nats(sinr, fading[t]), q_inv)


@inlined
def _choose_block(link: LinkModel, grant: Record, gain: float, fading: float) -> float:
    nats = link.expected_nats(sinr_of(link, grant, gain), fading)
    return link.block_bits(grant.bandwidth_hz, nats, grant.q_inv)


@inlined
def _transmit(
    arrays: Arrays,
    link: LinkModel,
    log: Outcomes,
    row: int,
    batches: np.ndarray,
    first_frame: int,
    blocks: ByFrame,
    fading: ByFrame,
) -> None:
    """Send `blocks[t]` bits in frame `first_frame + t`, and settle each packet that ends.

    It goes packet by packet, so an idle frame costs nothing. A block can end one packet and begin
    the next, and a packet that is unfinished after its last service frame is dropped.
    """
    user, queue, tally = arrays.users[row], arrays.queues[row], arrays.tallies[row]
    grant, sinr = arrays.grants[row], sinr_of(link, arrays.grants[row], arrays.links[row].gain)
    per_block, service_frames, count = queue.errors_per_block, queue.service_frames, queue.batches
    key = stream(user.key, BLOCK_ERROR if per_block else PACKET_ERROR)

    frame, t, room = first_frame, np.uint64(0), blocks[0]
    left, damaged = queue.head_left_bits, queue.head_damaged
    head = ended_bits = 0
    while head < count:
        batch = batches[np.uint64(head)]
        entered, packets, bits = batch.entered_frame, batch.packets, batch.bits
        left = left or float(bits)
        t = np.uint64(max(entered, frame) - first_frame)
        new_block = entered > frame  # used as a number, since a branch here could not be predicted
        frame, room = max(entered, frame), max(blocks[t] * new_block, room * (1 - new_block))
        last_frame = entered + service_frames - 1
        stop_frame = min(last_frame, first_frame + len(blocks) - 1)
        while True:
            error = _block_error(link, grant, blocks[t], sinr * fading[t])
            damaged = log.damage(damaged, error * (room > 0), key, frame)
            if room >= left or frame >= stop_frame:
                break
            left, frame, t = left - room, frame + 1, t + np.uint64(1)
            room = blocks[t]

        late = room < left
        if not late:
            if not per_block:
                damaged = log.damage(0.0, error, key, batch.number + packets)
            room -= left
        elif frame == last_frame:
            room = 0.0
        else:
            left -= room
            break
        waited = frame - entered
        log.settle(user, tally, Fate(entered, frame, waited, waited, late, damaged, False))
        left, damaged, ended_bits = 0.0, 0.0, ended_bits + bits
        head, batch.packets = head + (packets == 1), packets - 1

    for kept in range(count - head if head else 0):
        batches[kept] = batches[head + kept]
    queue.batches, queue.whole_bits = count - head, queue.whole_bits - ended_bits
    queue.head_left_bits, queue.head_damaged = left, damaged


@inlined
def _block_error(link: LinkModel, grant: Record, bits: float, sinr: float) -> float:
    return link.block_error(grant.block_error, grant.bandwidth_hz, bits, sinr)


@lean_kernel
def block_of(
    link: LinkModel, user: Record, grant: Record, gain: float, fading: float, frame: int
) -> tuple[float, bool]:
    """For an observer: the bits of a user's block in one frame, and whether it would fail."""
    bits, sinr = _choose_block(link, grant, gain, fading), sinr_of(link, grant, gain) * fading
    error = _block_error(link, grant, bits, sinr)
    return bits, block_fails(error, stream(user.key, BLOCK_ERROR), frame)
