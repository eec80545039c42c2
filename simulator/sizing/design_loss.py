"""`design_loss = "auto"`: the loss to put into the sizing formula so that the target is met."""

import functools
import math
from collections.abc import Callable

import numpy as np

from urllcsim.base.cache import cached_arrays, digest
from urllcsim.base.progress import log
from urllcsim.base.source import source_digest
from urllcsim.scenarios import InputError, Scenario

from ..channel import Channel, FadingLaw, fading_model
from ..link.rate import q_inverse
from ..theory.curve import Curve, solve_curve
from ..theory.demand import ArrivalBound
from ..theory.loss_table import chain_fits_traffic, loss_table

_AIM = 0.99  # of the target
_AIM_IF_COUNTED = 0.7  # without an exact measure, a run must be able to tell loss from target
_SHARE_IF_FADES_LAST = 0.4
_LEAST_LOG_LOSS = math.log(1e-20)
_TOLERANCE = 1e-3


def resolve_design_loss(traffic: ArrivalBound) -> float:
    """The scenario's number, or the largest with which every sized link meets the target.

    That is worked out for independent fading. Where fades last, it leaves room for late packets.
    """
    scenario = traffic.scenario
    if scenario.qos.design_loss != "auto":
        return scenario.qos.design_loss
    if scenario.nr:  # its links are sized by estimate, and the formula is only a place to start
        return _SHARE_IF_FADES_LAST * scenario.qos.max_loss

    def build() -> dict[str, np.ndarray]:
        search = _from_chain if chain_fits_traffic(scenario) else _from_bound
        return {"loss": np.array(search(scenario, traffic))}

    # The demand stands in for a replayed file, and for the traffic model's code.
    key = digest(sizing_key(scenario), traffic.demand(scenario.qos.max_loss), source_digest(build))
    loss = float(cached_arrays(f"design-loss/{key}", build)["loss"])
    return loss if fading_model(scenario).is_memoryless else _SHARE_IF_FADES_LAST * loss


def strongest_hz(scenario: Scenario) -> float:
    """The strength of a lone user beside the station."""
    cell = scenario.cell
    return Channel(scenario).gain_range[1] * cell.max_power_w / cell.noise_w_per_hz


def sizing_key(scenario: Scenario) -> str:
    """A digest of the keys that the size of a link depends on."""
    tables = scenario.frame, scenario.traffic, scenario.qos
    nr = [scenario.nr, scenario.subbands] if scenario.nr else []
    return digest(FadingLaw.of(scenario), tables, strongest_hz(scenario), *nr)


def _from_chain(scenario: Scenario, traffic: ArrivalBound) -> float:
    log.warning("Sizing links for this scenario. The result is kept for next time.")
    table, data_s = loss_table(scenario), scenario.frame.data_s

    def excess(log_loss: float, *, on_table: bool) -> float:
        """ln of the worst loss along the curve over the aim."""
        block_error = math.exp(log_loss) / 2
        q_inv, demand = q_inverse(block_error), traffic.demand(2 * block_error)
        law, packet_bits = FadingLaw.of(scenario), traffic.packet_bits
        curve = Curve(solve_curve(law, demand, q_inv, packet_bits, data_s))
        bandwidth_hz = curve.bandwidths_up_to(strongest_hz(scenario), 1000 if on_table else 3)
        links = np.broadcast_arrays(
            data_s * bandwidth_hz,
            curve.strength_hz(bandwidth_hz) / bandwidth_hz,
            q_inv,
            block_error,
        )
        if on_table:
            losses = table.loss(*map(np.array, links))
        else:
            losses = np.array(list(map(table.loss_by_chain, *links)))
        return math.log(losses.max() / (_AIM * scenario.qos.max_loss))

    # Three links come close, so that the table need only be filled near the answer.
    top = math.log(scenario.qos.max_loss)
    near = _largest_passing(functools.partial(excess, on_table=False), top, top, 0.05)
    found = _largest_passing(functools.partial(excess, on_table=True), near, top, _TOLERANCE)
    table.save()
    return math.exp(found)


def _from_bound(scenario: Scenario, traffic: ArrivalBound) -> float:
    """Where no chain holds: a bound on what is late, and an error in each block a packet spans."""

    def excess(log_loss: float) -> float:
        design_loss, chances = math.exp(log_loss), 1.0
        if scenario.qos.errors == "per-block":  # the mean block is at least the effective bandwidth
            spanned = 1 + 1 / traffic.demand(design_loss).effective_bandwidth
            chances = min(spanned, scenario.service_frames)
        loss = traffic.late_bound(design_loss) + chances * design_loss / 2
        return math.log(loss / (_AIM_IF_COUNTED * scenario.qos.max_loss))

    top = math.log(scenario.qos.max_loss)
    return math.exp(_largest_passing(excess, top, top, _TOLERANCE))


def _largest_passing(
    excess: Callable[[float], float], start: float, top: float, tolerance: float
) -> float:
    """The largest x up to `top` at which a rising function is not positive."""
    from scipy.optimize import brentq

    values: dict[float, float] = {}

    def value(x: float) -> float:
        if x not in values:
            values[x] = excess(x)
        return values[x]

    x, stride = start, 1.1  # the slope is near 1, so this just oversteps
    while (value(x) > 0) == (value(start) > 0):
        if x == top and value(x) <= 0:
            return top
        if x == _LEAST_LOG_LOSS:
            raise InputError(
                "No design loss makes the sizing formula meet qos.max_loss here; lengthen "
                "qos.deadline_ms, or give qos.design_loss a number"
            )
        before = x
        step = stride * value(x) + math.copysign(tolerance, value(x))
        x, stride = min(max(x - step, _LEAST_LOG_LOSS), top), 2 * stride
    brentq(value, before, x, xtol=tolerance)
    return max(x for x, above in values.items() if above <= 0)
