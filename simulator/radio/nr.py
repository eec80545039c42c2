"""The NR link as the engine meets it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import tee
from operator import itemgetter
from typing import Any

import numpy as np

from urllcsim.scenarios import Scenario
from urllcsim.scenarios.limits import MAX_NR_QUEUE_ROWS

from ..channel import fading_model
from ..channel.csi_reports import CsiReports
from ..channel.subbands import SubbandFading
from ..link.nr import nr_link
from ..mac.answers import Frame
from ..mac.grants import free_band_hz
from ..mac.radio import Arrays, Tile
from ..numerics.compiling import call, lean_kernel
from ..numerics.model import Users
from ..traffic import TrafficModel
from ..traffic.model import NO_WAITS
from .harq import BLOCK, ENTITY, NEVER, SENT
from .instants import TIMED_BATCH
from .interface import AirInterface
from .nr_blocks import Known, flat_csi
from .nr_radio import NrRadio
from .nr_state import KNOWN, TTI, NrDraws, NrState, Schedule, measured_in, read_report


class NrInterface(AirInterface):
    batch = TIMED_BATCH
    is_blind, packet_effort = True, 25.0
    radio: NrRadio

    def __init__(self, scenario: Scenario, traffic: Sequence[TrafficModel], reserved: bool) -> None:
        assert scenario.nr
        self.subbands, self.reports = scenario.subbands, CsiReports(scenario)
        downlink, after = map(np.array, scenario.nr.timing)
        ttis = np.empty(len(downlink), TTI)
        ttis["retransmit_after"] = after * downlink
        ttis["downlink_before"] = downlink.cumsum() - downlink
        reporting = self.reports.period_frames, self.reports.delay_frames
        self.report_frames = sum(reporting) - 1
        schedule = Schedule(ttis, int(downlink.sum()), scenario.nr.max_transmissions, *reporting)
        link, max_power_w = nr_link(scenario, reserved), scenario.cell.max_power_w
        radio = NrRadio(link, schedule, reserved, max_power_w, scenario.latency_steps)
        super().__init__(radio, traffic, SubbandFading(scenario, fading_model(scenario)))

        frames = max(model.scenario.service_frames for model in traffic)
        self.max_users = MAX_NR_QUEUE_ROWS // self.queue_rows
        self.queue_rows += 2 * frames  # a frame's packets may make three batches
        ring = 2 ** int(max(frames, after.max())).bit_length()
        sent = self.queue_rows + 2 * frames + 2  # each end of a block may cut a batch
        self.state = KNOWN, ENTITY, (BLOCK, (ring,)), (SENT, (sent,)), *self.reports.state

    def arrays(self, state: Sequence[np.ndarray]) -> NrState:
        return NrState(*state[:4])

    def join(self, own: NrState, row: Any, user_class: int) -> None:
        model, csi, entities = self.traffic[user_class], own.csi, own.entities
        of_class = model.scenario
        is_aligned = of_class.traffic.timing == "frame-aligned"
        entities["slack_frames"][row], entities["due_frame"][row] = of_class.slack_frames, NEVER
        entities["aligned_wait_frames"][row] = of_class.aligned_wait_frames if is_aligned else -1
        entities["has_instants"][row] = model.has_instants
        csi["log_loss_budget"][row] = math.log(of_class.qos.max_loss / 2)
        csi["report_frame"][row] = -NEVER

    def draws(
        self,
        of_model: Sequence[Users],
        state: Sequence[np.ndarray],
        first_frame: int,
        fading: np.ndarray,
    ) -> NrDraws:
        everyone, waits = of_model[-1], NO_WAITS
        for model, users in zip(self.traffic, of_model, strict=False):
            if model.has_instants:
                if waits is NO_WAITS:
                    waits = np.empty((len(everyone.rows), fading.shape[1], 2))
                model.draw_waits(users, first_frame, waits)
        reported = self.reports.holding(fading, first_frame, state[4:])
        return NrDraws(
            reported, self.fading.wavelengths_per_frame(everyone.speeds_m_per_s), waits, 0
        )

    def shown(self, arrays: Arrays, tile: Tile, start: int) -> tuple[Iterable[Any], ...]:
        def frames() -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
            for t in range(start, tile.fading.shape[1]):
                yield self.shown_in(arrays, tile, t)

        return tuple(map(itemgetter(n), each) for n, each in enumerate(tee(frames(), 3)))

    def window_draws(self, fading: np.ndarray, speeds_m_per_s: np.ndarray, waits: Any) -> NrDraws:
        """By frame or span first, so that each frame's part has a tile's layout."""
        wavelengths = self.fading.wavelengths_per_frame(speeds_m_per_s.ravel())
        waits = NO_WAITS[None] if waits is None else waits.swapaxes(0, 1)[:, :, None]
        return NrDraws(fading, wavelengths.reshape(speeds_m_per_s.shape), waits.copy(), 0)

    def deciding_frames(self, frames: range) -> np.ndarray:
        schedule, frame = self.radio.schedule, np.arange(frames.start, frames.stop)
        found, after = [measured_in(schedule, frame)], schedule.ttis["retransmit_after"]
        for _ in range(schedule.max_transmissions):
            wait = after[frame % len(after)]
            found.append(np.where(wait, frame, NEVER))
            frame = frame + wait
        return (np.column_stack(found) - frames.start).clip(min=0)

    def shown_to_paths(
        self, fading: np.ndarray, rows: np.ndarray, opened: Iterable[tuple[Arrays, Tile]]
    ) -> Iterator[tuple[Any, ...]]:
        for arrays, tile in opened:
            known, csi, free_hz = self.shown_in(arrays, tile, 0)
            known, csi = known[rows], csi[rows]
            known.flags.writeable = csi.flags.writeable = False
            yield known, csi, free_hz

    def known_from(self, frame: Frame, user_class: np.ndarray) -> Known:
        if frame.csi is not None:
            return Known(frame.csi.copy())
        classes = np.array([(own.scenario.qos.max_loss, own.packet_bits) for own in self.traffic])
        return Known(flat_csi(frame.fading, *classes[user_class].T))

    def data_hz(self, known: Known, granted_hz: np.ndarray) -> np.ndarray:
        return known.csi["prbs"] * self.radio.link.prb_hz * (granted_hz > 0)

    def shown_in(self, arrays: Arrays, tile: Tile, t: int) -> tuple[np.ndarray, np.ndarray, float]:
        fading, csi = np.empty(len(arrays.users)), np.empty(len(arrays.users), KNOWN)
        free_hz = call(_show, self.radio, arrays, tile, t, fading, csi)
        fading.flags.writeable = csi.flags.writeable = False
        return fading, csi, free_hz


@lean_kernel
def _show(
    radio: NrRadio, arrays: Arrays, tile: Tile, t: int, fading: np.ndarray, shown: np.ndarray
) -> float:
    """Fill in the last two, and return the band that is free."""
    for row, csi in enumerate(arrays.radio.csi):
        read_report(radio.schedule, radio.link.subbands, csi, tile, row, t)
        fading[row], shown[row] = csi.fading, csi
        if not arrays.queues[row].batches:
            shown[row].acks = shown[row].nacks = 0
    if radio.reserved:
        return math.inf
    carrier_hz = radio.link.carrier_prbs * radio.link.prb_hz
    return free_band_hz(carrier_hz, radio.retransmit(arrays, None, tile, t))
