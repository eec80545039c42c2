"""What the station knows of each user on the NR link, and when it may send."""

from typing import Any, NamedTuple

import numpy as np

from ..link.nr import CSI
from ..mac.queues import Record
from ..mac.radio import Arrays, Tile
from ..numerics.compiling import inlined, portable
from .harq import NEVER

KNOWN = np.dtype(
    [
        *CSI.descr,
        ("report_frame", "i8"),  # in which the subbands were measured
        ("fading", "f8"),  # their mean
        ("chances", "i8"),  # the blocks that its oldest packet may yet be sent in
        ("acks", "i8"),
        ("nacks", "i8"),
        # Of the block that was last chosen:
        ("sinr", "f8"),  # of a PRB, before fading
        ("control_prbs", "f8"),
        ("block_bits", "f8"),
        ("used_hz", "f8"),  # with its control
    ]
)

TTI = np.dtype([("retransmit_after", "i8"), ("downlink_before", "i8")])
"""One of a TDD period. The first is in TTIs, and 0 outside the downlink."""


class NrState(NamedTuple):
    """`Arrays.radio`: by user, records of `KNOWN` and `ENTITY`, and rows of `BLOCK` and `SENT`."""

    csi: np.ndarray
    entities: np.ndarray
    blocks: np.ndarray
    sent: np.ndarray


class NrDraws(NamedTuple):
    """`Tile.radio`."""

    reported: np.ndarray
    """The fading in each CSI report that holds during the tile, in the rows of `Tile.fading`."""
    wavelengths_per_frame: np.ndarray
    """How fast each user's fading changes."""
    waits: np.ndarray
    """By user and frame, those of the first and last packet, where the traffic gives them."""
    salt: int
    """Changes the draws that are made in the step. It is 0 in a run."""


class Schedule(NamedTuple):
    ttis: np.ndarray
    """`TTI` records, which repeat. FDD has one."""
    downlink_ttis: int
    max_transmissions: int
    report_period_frames: int
    report_delay_frames: int


@inlined
def is_downlink(schedule: Schedule, frame: int) -> bool:
    return _tti(schedule, frame).retransmit_after > 0


@inlined
def downlink_between(schedule: Schedule, first_frame: int, stop_frame: int) -> int:
    return _downlink_before(schedule, stop_frame) - _downlink_before(schedule, first_frame)


@inlined
def next_attempt_frame(schedule: Schedule, frame: int) -> int:
    """The first in which a block that fails in this downlink TTI can go again."""
    return frame + _tti(schedule, frame).retransmit_after


@portable
def measured_in(schedule: Schedule, frame: Any) -> Any:
    """The frame of the report that holds in this one."""
    period = schedule.report_period_frames
    return (frame - schedule.report_delay_frames) // period * period


@inlined
def update_csi(
    schedule: Schedule, subbands: int, arrays: Arrays, tile: Tile, row: int, t: int, share: float
) -> None:
    """For a user with packets, who may be sent a block in this `share` of the downlink TTIs."""
    csi, queue, head = arrays.radio.csi[row], arrays.queues[row], arrays.batches[row, 0]
    frame = tile.first_frame + t
    read_report(schedule, subbands, csi, tile, row, t)
    _hear_feedback(csi, arrays.radio.entities[row], arrays.radio.blocks[row], frame)

    stop_frame = head.entered_frame + queue.service_frames
    last_frame, csi.transmissions = frame, 1
    while csi.transmissions < schedule.max_transmissions:
        following = next_attempt_frame(schedule, last_frame)
        if not last_frame < following < stop_frame:
            break
        last_frame, csi.transmissions = following, csi.transmissions + 1
    speed = tile.radio.wavelengths_per_frame[row]
    csi.first_age_wavelengths = _wavelengths(speed, frame - csi.report_frame)
    csi.last_age_wavelengths = _wavelengths(speed, last_frame - csi.report_frame)

    chances = downlink_between(schedule, frame, stop_frame) * share
    csi.chances = max(int(chances), 1)
    csi.head_is_split, csi.packet_bits = queue.head_left_bits > 0, head.bits
    csi.least_bits = (queue.head_left_bits or head.bits) / csi.chances


@inlined
def read_report(
    schedule: Schedule, subbands: int, csi: Record, tile: Tile, row: int, t: int
) -> None:
    """Sort the subbands of the report that holds in this frame into `csi`, if it is new."""
    period, since = schedule.report_period_frames, tile.first_frame - schedule.report_delay_frames
    if since + t < csi.report_frame + period:
        return
    report, total = (since + t) // period, 0.0
    for n in range(subbands):
        fading = tile.radio.reported[row * subbands + n, report - since // period]
        total, place = total + fading, n
        while place and csi.subbands[place - 1] > fading:
            csi.subbands[place], place = csi.subbands[place - 1], place - 1
        csi.subbands[place] = fading
    csi.report_frame, csi.fading = report * period, total / subbands


@inlined
def copy_user(source: NrState, target: NrState, row: int) -> None:
    entity, last = source.entities[row], source.blocks.shape[1] - 1
    target.csi[row], target.entities[row] = source.csi[row], entity
    for block in range(min(entity.oldest_failed, entity.oldest_unheard), entity.next_block):
        target.blocks[row, block & last] = source.blocks[row, block & last]
    for n in range(entity.sent):
        target.sent[row, n] = source.sent[row, n]


@inlined
def forget_user(entity: Record) -> None:
    entity.sent, entity.due_frame, entity.oldest_failed = 0, NEVER, entity.next_block


@inlined
def _hear_feedback(csi: Record, entity: Record, blocks: np.ndarray, frame: int) -> None:
    csi.acks = csi.nacks = 0
    while entity.oldest_unheard < entity.next_block:
        block = blocks[entity.oldest_unheard & (len(blocks) - 1)]
        if block.feedback_frame > frame:
            break
        csi.nacks += block.failures > 0
        csi.acks += block.failures == 0
        entity.oldest_unheard += 1


@inlined
def _wavelengths(per_frame: float, frames: int) -> float:
    return per_frame * frames if frames else 0.0  # where fading is independent, it is infinite


@inlined
def _tti(schedule: Schedule, frame: int) -> Record:
    ttis = schedule.ttis
    return ttis[frame % len(ttis) if len(ttis) > 1 else 0]


@inlined
def _downlink_before(schedule: Schedule, frame: int) -> int:
    if len(schedule.ttis) == 1:
        return frame
    periods = frame // len(schedule.ttis)
    return periods * schedule.downlink_ttis + _tti(schedule, frame).downlink_before
