"""The NR downlink in the step: aged CSI, a block's MCS and PRBs, decoding, and retransmission."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..link.nr import NrLink
from ..link.nr.adaptation import ADAPTIVE
from ..link.rate import log_1p
from ..mac.grants import sinr_of
from ..mac.queues import Record, backlog_bits, frames_left
from ..mac.radio import Arrays, Taken, Tile
from ..numerics.compiling import inlined, subroutine, with_methods
from ..numerics.draws import INSTANT, stream
from .harq import NEVER
from .instants import arrive_timed
from .nr_state import (
    NrDraws,
    NrState,
    Schedule,
    copy_user,
    downlink_between,
    forget_user,
    is_downlink,
    measured_in,
    update_csi,
)
from .transmission import retransmit_due, transmit_new

_ROUNDING = 1e-9  # of a PRB


@with_methods
class NrRadio(NamedTuple):
    """`mac.radio` has the interface."""

    link: NrLink
    schedule: Schedule
    reserved: bool
    """If so, a grant is so many PRBs on average, and its retransmissions come out of it."""
    max_power_w: float
    latency_steps: int

    def sending_frames(self, first_frame: int, frames: int) -> int:
        return downlink_between(self.schedule, first_frame, first_frame + frames)

    def enter(self, arrays: Arrays, tile: Tile, row: int, t: int) -> int:
        entity, waits, packets = arrays.radio.entities[row], tile.radio.waits, tile.arrivals[row, t]
        given = (waits[row, t, 0], waits[row, t, 1]) if entity.has_instants else (0.0, 0.0)
        key = stream(arrays.users[row].key ^ tile.radio.salt, INSTANT)
        queue = arrays.queues[row], arrays.batches[row], tile.sizes_bits
        return arrive_timed(*queue, tile.first_frame + t, packets, entity, given, key)

    def known_fading(self, arrays: Arrays, tile: Tile, row: int, t: int) -> float:
        share = min(_reserved_prbs(self, arrays, row), 1.0) if self.reserved else 1.0
        update_csi(self.schedule, self.link.subbands, arrays, tile, row, t, share)
        return arrays.radio.csi[row].fading

    def retransmit(self, arrays: Arrays, log: Any, tile: Tile, t: int) -> Taken:
        frame, entities = tile.first_frame + t, arrays.radio.entities
        if self.reserved:
            for row in range(len(entities)):
                _draw_on_reservation(self, arrays, log, tile, row, t)
            return Taken(0.0, 0.0, False)
        is_open = is_downlink(self.schedule, frame)
        carrier = float(self.link.carrier_prbs * is_open)
        prbs, power_w = carrier, self.max_power_w
        for row in range(len(entities)):
            if entities[row].due_frame <= frame:
                prbs, power_w = retransmit_due(self, arrays, log, tile, row, t, prbs, power_w)
        return Taken((carrier - prbs) * self.link.prb_hz, self.max_power_w - power_w, not is_open)

    def expected_nats(self, mean_sinr: float, fading: float) -> float:
        return log_1p(mean_sinr * fading)

    def acknowledge(self, own: Any, row: int, report: Record) -> None:
        report.acks, report.nacks = own.csi[row].acks, own.csi[row].nacks

    def need_hz(self, own: Any, row: int, report: Record, bits: float, q_inv: float) -> float:
        csi = own.csi[row]
        csi.sinr = report.sinr
        return choose_in(self.link, csi, bits, float(self.link.carrier_prbs), q_inv)

    def whole_blocks_hz(self, bandwidth_hz: float) -> float:
        return bandwidth_hz

    def fill_share(self, own: Any, row: int, report: Record) -> float:
        csi, link = own.csi[row], self.link
        if report.granted_hz < csi.used_hz or not report.granted_hz:
            bits, prbs = report.backlog_bits - report.held_bits, report.granted_hz / link.prb_hz
            was_assured = csi.is_assured != 0
            report.granted_hz = choose_in(link, csi, bits, prbs, report.block_q_inv)
            if was_assured and _had_better_wait(link, csi, report.block_q_inv):
                report.granted_hz, csi.block_bits = 0.0, 0.0
        return csi.block_bits

    def fill_grants(self, arrays: Arrays, tile: Tile, t: int, busy: Any, free_hz: float) -> None:
        if self.reserved:
            for row in busy:
                self.known_fading(arrays, tile, row, t)  # the reservation may have changed since
                _fill_reservation(self, arrays, row)
        else:
            _fill_dynamic(self, arrays, busy, free_hz / self.link.prb_hz)

    def transmit(self, arrays: Arrays, log: Any, tile: Tile, row: int, t: int, bits: float) -> None:
        transmit_new(self, arrays, log, tile, row, t, bits)

    def serve_alone(
        self, arrays: Arrays, log: Any, tile: Tile, row: int, batches: Any, blocks: Any
    ) -> None:
        queue, entity = arrays.queues[row], arrays.radio.entities[row]
        for t in range(len(blocks)):
            if tile.arrivals[row, t] | queue.injected:
                arrays.tallies[row].generated += self.enter(arrays, tile, row, t)
            _draw_on_reservation(self, arrays, log, tile, row, t)
            if queue.batches and (
                entity.free_prbs
                or frames_left(queue, arrays.batches[row], tile.first_frame + t) == 1
            ):
                self.known_fading(arrays, tile, row, t)
                _fill_reservation(self, arrays, row)
                transmit_new(self, arrays, log, tile, row, t, arrays.grants[row].block_bits)

    def state_of_path(self, own: Any, path: int) -> Any:
        return NrState(own.csi[path], own.entities[path], own.blocks[path], own.sent[path])

    def draws_of_path(self, draws: Any, first_frame: int, t: int, span: int, salt: int) -> Any:
        reported = draws.reported[max(measured_in(self.schedule, first_frame + t) - first_frame, 0)]
        waits = draws.waits[min(t, len(draws.waits) - 1)]
        return NrDraws(reported, draws.wavelengths_per_frame[span], waits, salt)

    def copy_state(self, own: Any, parent: int, child: int, row: int) -> None:
        copy_user(self.state_of_path(own, parent), self.state_of_path(own, child), row)

    def forget_report(self, own: Any, row: int) -> None:
        own.csi[row].report_frame = -NEVER

    def forget(self, own: Any, row: int) -> None:
        forget_user(own.entities[row])


@inlined
def choose_in(link: NrLink, csi: Record, bits: float, prbs: float, q_inv: float) -> float:
    """Choose a block that fits so many PRBs with its control, and return the bandwidth of both."""
    csi.control_prbs = link.control_prbs(csi, csi.sinr)
    _choose(link, csi, bits, int(prbs - csi.control_prbs + _ROUNDING), q_inv)
    return csi.used_hz


@subroutine
def _choose(link: NrLink, csi: Record, bits: float, most_prbs: int, q_inv: float) -> None:
    csi.block_bits, csi.prbs = 0.0, 0
    if most_prbs > 0 and bits > 0 and csi.sinr > 0:
        csi.block_bits = link.choose(csi, csi.sinr, bits, min(most_prbs, link.carrier_prbs), q_inv)
    csi.used_hz = (csi.prbs + csi.control_prbs) * link.prb_hz if csi.prbs else 0.0


@inlined
def _choose_for_grant(link: NrLink, arrays: Arrays, row: int, most_prbs: int) -> None:
    csi, grant = arrays.radio.csi[row], arrays.grants[row]
    csi.sinr = sinr_of(link, grant, arrays.links[row].gain)
    csi.control_prbs = link.control_prbs(csi, csi.sinr)
    _choose(
        link, csi, backlog_bits(arrays.queues[row], arrays.batches[row]), most_prbs, grant.q_inv
    )
    grant.block_bits = csi.block_bits


@inlined
def _fill_dynamic(radio: NrRadio, arrays: Arrays, busy: np.ndarray, spare_prbs: float) -> None:
    """Control takes the PRBs that no block needs, and failing those, part of its own grant.

    Grants end up as what is used.
    """
    link, grants = radio.link, arrays.grants
    for row in busy:
        _choose_for_grant(link, arrays, row, round(grants[row].bandwidth_hz / link.prb_hz))
        spare_prbs -= arrays.radio.csi[row].prbs
    for row in busy:
        csi = arrays.radio.csi[row]
        if csi.prbs:
            spare_prbs += csi.prbs
            most_prbs = math.floor(spare_prbs - csi.control_prbs + _ROUNDING)
            if most_prbs < csi.prbs:
                _choose_for_grant(link, arrays, row, most_prbs)
            spare_prbs -= csi.used_hz / link.prb_hz
    even_w = radio.max_power_w / link.carrier_prbs
    for row, grant in enumerate(grants):
        csi, used_hz, power_w = arrays.radio.csi[row], 0.0, 0.0
        if arrays.queues[row].batches and csi.prbs:
            used_hz, prb_w = csi.used_hz, grant.power_w * link.prb_hz / grant.bandwidth_hz
            power_w = csi.prbs * prb_w + csi.control_prbs * min(prb_w, even_w)
        grant.bandwidth_hz, grant.power_w = used_hz, power_w


@inlined
def _fill_reservation(radio: NrRadio, arrays: Arrays, row: int) -> None:
    link, grant, prbs = radio.link, arrays.grants[row], arrays.radio.entities[row].free_prbs
    _choose_for_grant(link, arrays, row, prbs)
    is_cut = prbs < int(_reserved_prbs(radio, arrays, row) + _ROUNDING)  # by a retransmission
    if is_cut and _had_better_wait(link, arrays.radio.csi[row], grant.q_inv):
        grant.block_bits = 0.0


@inlined
def _had_better_wait(link: NrLink, csi: Record, q_inv: float) -> bool:
    """Whether a block in the few PRBs that are left would put a packet at risk that has time."""
    is_auto = q_inv == math.inf and link.fixed_mcs == ADAPTIVE
    return is_auto and csi.is_assured == 0 and csi.chances > 1


@inlined
def _reserved_prbs(radio: NrRadio, arrays: Arrays, row: int) -> float:
    return arrays.grants[row].bandwidth_hz * (1 / radio.link.prb_hz)


@inlined
def _draw_on_reservation(
    radio: NrRadio, arrays: Arrays, log: Any, tile: Tile, row: int, t: int
) -> None:
    """Each downlink TTI adds the reservation to a credit, whose whole PRBs are used or lost.

    A retransmission keeps its size, so it may borrow from the TTIs that follow.
    """
    entity, frame = arrays.radio.entities[row], tile.first_frame + t
    is_open = is_downlink(radio.schedule, frame)
    credit = entity.credit_prbs + _reserved_prbs(radio, arrays, row) * is_open
    if entity.due_frame <= frame:
        loan = float(radio.link.carrier_prbs * (is_open and credit > _ROUNDING))
        credit -= loan - retransmit_due(radio, arrays, log, tile, row, t, loan, math.inf)[0]
    entity.free_prbs = max(int(credit + _ROUNDING), 0) * is_open
    entity.credit_prbs = credit - entity.free_prbs
