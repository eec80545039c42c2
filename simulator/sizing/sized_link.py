"""The physics of one class of users, in the form in which an allocator needs it."""

import copy
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from urllcsim.scenarios import InputError, Scenario

from ..channel import FadingLaw, fading_model
from ..link.budget import mean_sinr
from ..link.rate import block_bits, q_inverse, symbols_for_bits
from ..mac.answers import TOLERANCE
from ..numerics.model import Constant
from ..theory.arrival_bounds import arrival_bound
from ..theory.curve import Curve, sized_curve
from ..theory.demand import Demand
from ..theory.loss_table import chain_holds, loss_table
from .design_loss import resolve_design_loss
from .estimated_curve import CurveSearch
from .exact_curve import exact_curve, formula_is_tight
from .nr_curve import NrCurveSearch

if TYPE_CHECKING:
    from ..radio.nr_blocks import NrBlocks


class Link(Constant):
    """The rate formula, the sizing curve and their inverses. Arguments broadcast, and are SI.

    `design_loss` replaces the scenario's, for an allocator that wants a margin of its own.
    """

    def __init__(self, scenario: Scenario, design_loss: float | None = None) -> None:
        self.scenario, self.arrivals = scenario, arrival_bound(scenario)
        self.design_loss = design_loss or resolve_design_loss(self.arrivals)
        self._aims_at_target = not design_loss and scenario.qos.design_loss == "auto"
        self.block_error = self.design_loss / 2
        self.q_inv = q_inverse(self.block_error)
        self.fading = FadingLaw.of(scenario)
        self.noise_w_per_hz = scenario.cell.noise_w_per_hz
        self.data_s = scenario.frame.data_s
        self.packet_bits = self.arrivals.packet_bits
        """The mean, where packets differ in size."""

    @property
    def target_bler(self) -> float:
        """What blocks are coded for unless an allocator says otherwise; 0 if NR is to choose."""
        if (nr := self.scenario.nr) is None:
            return self.block_error
        return 0.0 if nr.target_bler == "auto" else nr.target_bler

    @cached_property
    def demand(self) -> Demand:
        """The QoS exponent `theta` and the `effective_bandwidth` at the design loss."""
        return self.arrivals.demand(self.design_loss)

    @cached_property
    def is_sized_by_estimate(self) -> bool:
        scenario = self.scenario
        has_theory = scenario.nr is None and fading_model(scenario).is_memoryless
        return scenario.qos.design_loss == "auto" and not has_theory

    @cached_property
    def formula_curve(self) -> Curve:
        return self._formula(self.design_loss)

    @cached_property
    def curve(self) -> Curve:
        """That of the formula; and where fades last or on NR, what the estimate adds to it."""
        if not self.is_sized_by_estimate:
            return self.formula_curve
        usual = resolve_design_loss(self.arrivals)
        search = (
            NrCurveSearch(self.scenario, self._formula(usual), self.target_bler)
            if self.scenario.nr
            else CurveSearch(self.scenario, self._formula(usual), usual / 2)
        )
        return Curve(self.formula_curve.log_bandwidth_by_snr + search.extra_log_bandwidth())

    @cached_property
    def target_curve(self) -> Curve:
        """The formula's curve at `qos.max_loss`, against which the formula measure tests."""
        return self._formula(self.scenario.qos.max_loss)

    @cached_property
    def exactly_sized(self) -> "Link":
        """This link with the curve and the block error of its exact loss, not of the formula.

        It is the link itself where the exact measure does not hold or a design loss is given.
        """
        if not (self._aims_at_target and chain_holds(self.scenario)):
            return self
        link = copy.copy(self)
        link.curve, link.block_error = exact_curve(self.scenario, self.curve)
        link.q_inv, link._aims_at_target = q_inverse(link.block_error), False
        return link

    @cached_property
    def economical(self) -> "Link":
        """`exactly_sized` where the formula wastes over 5% of the bandwidth, or else the link."""
        judged = self._aims_at_target and chain_holds(self.scenario)
        if judged and not formula_is_tight(self.scenario, self.curve, self.block_error):
            return self.exactly_sized
        return self

    def bandwidth_hz(self, gain: ArrayLike, power_w: ArrayLike) -> np.ndarray:
        """The least bandwidth that meets the design loss; infinite where the power is too low."""
        return self.curve.bandwidth_hz(np.multiply(gain, power_w) / self.noise_w_per_hz)

    def power_w(self, gain: ArrayLike, bandwidth_hz: ArrayLike) -> np.ndarray:
        """The least power that meets the design loss."""
        strength_hz = self.curve.strength_hz(np.asarray(bandwidth_hz))
        return np.divide(strength_hz * self.noise_w_per_hz, gain)

    def snr(self, gain: ArrayLike, bandwidth_hz: ArrayLike, power_w: ArrayLike) -> np.ndarray:
        """gain x power / (N0 x bandwidth), before fading; zero without bandwidth."""
        gain, bandwidth_hz, power_w = map(np.asarray, (gain, bandwidth_hz, power_w))
        return mean_sinr(gain, bandwidth_hz, power_w, self.noise_w_per_hz)

    def bits(
        self,
        gain: ArrayLike,
        fading: ArrayLike,
        bandwidth_hz: ArrayLike,
        power_w: ArrayLike,
        csi: np.ndarray | None = None,
    ) -> np.ndarray:
        """The bits that one block carries. On the NR link, give it the frame's `csi`."""
        snr = self.snr(gain, bandwidth_hz, power_w)
        if self._nr_blocks:
            return self._nr_blocks.bits(snr, fading, bandwidth_hz, csi)
        nats = np.log1p(snr * fading)
        return block_bits(np.multiply(self.data_s, bandwidth_hz), nats, self.q_inv)

    def bandwidth_for_bits(
        self,
        bits: ArrayLike,
        gain: ArrayLike,
        fading: ArrayLike,
        power_w_per_hz: ArrayLike,
        csi: np.ndarray | None = None,
    ) -> np.ndarray:
        """The bandwidth at which one block carries all of `bits`, at this power a hertz.

        On the NR link, give it the frame's `csi`. The answer then includes the block's control, and
        is at most the carrier.
        """
        snr = self.snr(gain, 1.0, power_w_per_hz)
        if self._nr_blocks:
            return self._nr_blocks.bandwidth_for(bits, snr, fading, csi)
        nats = np.log1p(snr * fading)
        with np.errstate(divide="ignore"):
            return np.where(bits, symbols_for_bits(bits, nats, self.q_inv) / self.data_s, 0.0)

    def control_hz(
        self,
        gain: ArrayLike,
        fading: ArrayLike,
        power_w_per_hz: ArrayLike,
        csi: np.ndarray | None = None,
    ) -> np.ndarray:
        """What a dynamic grant's control takes, unrounded; nothing on the ideal link."""
        snr = self.snr(gain, 1.0, power_w_per_hz)
        if self._nr_blocks:
            return self._nr_blocks.control_hz(snr, fading, csi)
        return np.zeros(np.broadcast(snr, np.asarray(fading)).shape)

    def exact_loss(
        self,
        gain: ArrayLike,
        bandwidth_hz: ArrayLike,
        power_w: ArrayLike,
        block_error: ArrayLike | None = None,
    ) -> np.ndarray:
        """The stationary loss of a user who keeps this allocation."""
        if not chain_holds(self.scenario):
            raise InputError(
                "The exact loss needs the ideal link, Poisson arrivals, independent fading and "
                "a queue small enough to solve; count the losses in a run instead"
            )
        error = self.block_error if block_error is None else block_error
        links = np.broadcast_arrays(
            np.multiply(self.data_s, bandwidth_hz),
            self.snr(gain, bandwidth_hz, power_w),
            np.vectorize(q_inverse)(error),
            error,
        )
        table = loss_table(self.scenario)
        loss = table.loss(*(np.array(values, float).ravel() for values in links))
        table.save()
        return loss.reshape(links[0].shape)

    def meets_formula(
        self, gain: ArrayLike, bandwidth_hz: ArrayLike, power_w: ArrayLike
    ) -> np.ndarray:
        """The paper's test (16a), at `qos.max_loss` whatever the design loss."""
        needed_hz = self.target_curve.bandwidth_at_snr(self.snr(gain, bandwidth_hz, power_w))
        return np.multiply(bandwidth_hz, 1 + TOLERANCE) >= needed_hz

    @cached_property
    def _nr_blocks(self) -> "NrBlocks | None":
        if self.scenario.nr is None:
            return None
        from ..radio.nr_blocks import NrBlocks

        return NrBlocks(self.scenario, self.packet_bits, q_inverse(self.target_bler))

    def _formula(self, design_loss: float) -> Curve:
        coding = q_inverse(design_loss / 2), self.packet_bits, self.data_s
        return sized_curve(self.fading, self.arrivals.demand(design_loss), *coding)
