"""The two measures that need no counting, as an observer of grants that stand."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from ..engine.engine import Engine
from ..engine.observer import Observer
from ..link import LinkModel
from ..mac.answers import TOLERANCE
from ..mac.grants import sinr_of
from ..mac.radio import Arrays
from ..numerics.compiling import call, kernel, portable
from ..recording.tallies import MEASURED
from .curve import Curve, read_bandwidth
from .loss_table import LossTable, Nodes, chain_holds, interpolate, loss_table, room_for_missing

_MAX_UNSETTLED_SHARE = 0.02  # of user-frames
_MAX_UNSETTLED_LOSS = 0.1  # of the exact loss

_VERDICT = np.dtype([("loss", "f8"), ("meets_formula", "i8"), ("is_known", "i8")])
"""What the grant in force gives a user."""


class _Class(NamedTuple):
    formula: np.ndarray
    data_s: float
    packets_per_frame: float
    max_loss: float


class Unserved(Observer):
    """All of `ExactMeasure` that holds on the NR link, of which chain and formula say nothing."""

    def served(self, engine: Engine, frames: range) -> None:
        grants = engine.state["grants"]
        is_unserved = _is_unserved(grants["bandwidth_hz"], grants["power_w"])
        engine.state["tallies"]["unserved_frames"] += len(frames) * is_unserved

    def finish(self, engine: Engine) -> None:
        engine.recorder.valid["unserved_frames"] = True


class ExactMeasure(Observer):
    """`target_curves` has each class's curve at `qos.max_loss`, for the formula measure."""

    def __init__(self, target_curves: Sequence[Curve]) -> None:
        self._formulas = [curve.log_bandwidth_by_snr for curve in target_curves]
        self._reservation, self._missing = -1, room_for_missing()

    def start(self, engine: Engine) -> None:
        engine.state.declare("exact", _VERDICT)
        classes = [model.scenario for model in engine.traffic]
        self._tables = [loss_table(own) if chain_holds(own) else None for own in classes]
        self._classes = [
            _Class(curve, own.frame.data_s, own.packets_per_frame, own.qos.max_loss)
            for own, curve in zip(classes, self._formulas, strict=True)
        ]

    def served(self, engine: Engine, frames: range) -> None:
        present, verdicts = engine.present, engine.state["exact"]
        changed, self._reservation = self._reservation != engine.reservations, engine.reservations
        for table, own, rows in zip(self._tables, self._classes, present.members, strict=True):
            given = engine.link, present.arrays, rows, verdicts, own, table.nodes if table else None
            while count := call(_tally, *given, self._missing, changed, len(frames)):
                cast(LossTable, table).solve(self._missing[:count])

    def finish(self, engine: Engine) -> None:
        for table in filter(None, self._tables):
            table.save()
        recorder, total = engine.recorder, engine.recorder.total()
        steady = total["unsettled_frames"] <= _MAX_UNSETTLED_SHARE * total["user_frames"]
        precise = total["unsettled_lost"] <= _MAX_UNSETTLED_LOSS * total["expected_lost"]
        if not steady:
            recorder.notes.append("links change too much within a deadline for the exact measure")
        elif not precise:
            recorder.notes.append("much of its loss comes as links change, so none is exact")
        exact = np.array(self._tables, bool) & (steady and not engine.was_injected)
        recorder.valid |= dict.fromkeys(MEASURED, True) | {"expected_lost": exact & precise}
        recorder.valid |= dict.fromkeys(("expected_packets", "exact_met_frames"), exact)


@portable
def _is_unserved(bandwidth_hz: Any, power_w: Any) -> Any:
    return (bandwidth_hz == 0) | (power_w == 0)


@kernel
def _tally(
    link: LinkModel,
    arrays: Arrays,
    rows: np.ndarray,
    verdicts: np.ndarray,
    of_class: _Class,
    table: Nodes | None,
    missing: np.ndarray,
    changed: bool,
    frames: int,
) -> int:
    """Add so many frames for the users of one class, unless it returns a count of `missing`."""
    formula, data_s, packets_per_frame, max_loss = of_class
    if changed:
        links, loss = np.empty((4, len(rows))), np.zeros(len(rows))
        for n, row in enumerate(rows):
            grant, gain = arrays.grants[row], arrays.links[row].gain
            links[0, n], links[1, n] = data_s * grant.bandwidth_hz, sinr_of(link, grant, gain)
            links[2, n], links[3, n] = grant.q_inv, grant.block_error
        count = 0 if table is None else interpolate(table, links, loss, missing)
        if count:
            return count
        for n, row in enumerate(rows):
            own, tally = verdicts[row], arrays.tallies[row]
            formula_hz = read_bandwidth(formula, links[1, n])
            jump, deadline = abs(loss[n] - own.loss), arrays.queues[row].service_frames
            if own.is_known and jump > 0.5 * max(loss[n], own.loss):
                tally.unsettled_frames += deadline
                tally.unsettled_lost += deadline * packets_per_frame * jump
            own.loss, own.is_known = loss[n], True
            own.meets_formula = arrays.grants[row].bandwidth_hz * (1 + TOLERANCE) >= formula_hz
    for row in rows:
        grant, own, tally = arrays.grants[row], verdicts[row], arrays.tallies[row]
        tally.unserved_frames += frames * _is_unserved(grant.bandwidth_hz, grant.power_w)
        tally.expected_packets += frames * packets_per_frame
        tally.expected_lost += frames * packets_per_frame * own.loss
        tally.exact_met_frames += frames * (own.loss <= max_loss * (1 + TOLERANCE))
        tally.formula_met_frames += frames * own.meets_formula
    return 0
