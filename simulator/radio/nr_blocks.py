"""The blocks that the NR link would choose, for allocators that plan in Python."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from urllcsim.scenarios import Scenario

from ..link.budget import rounded_up
from ..link.nr import NrLink, nr_link
from ..numerics.compiling import call, lean_kernel
from .nr_radio import choose_in
from .nr_state import KNOWN

_PLENTY_BITS = 1e9  # more than any block holds


class Known(NamedTuple):
    """As much of `NrState` as sharing a band takes."""

    csi: np.ndarray


def flat_csi(fading: ArrayLike, max_loss: ArrayLike, packet_bits: ArrayLike) -> np.ndarray:
    """For want of a report: a stale one with equal subbands, and no time for a retransmission."""
    csi = np.zeros(np.shape(fading), KNOWN)
    csi["fading"], csi["subbands"] = fading, np.asarray(fading)[..., None]
    csi["first_age_wavelengths"] = csi["last_age_wavelengths"] = math.inf
    csi["transmissions"], csi["log_loss_budget"] = 1, np.log(np.divide(max_loss, 2))
    csi["packet_bits"] = csi["least_bits"] = packet_bits
    return csi


class NrBlocks:
    """For one class of users. Arguments broadcast, and `sinr` is before fading."""

    def __init__(self, scenario: Scenario, packet_bits: int, q_inv: float) -> None:
        self._link, self._q_inv = nr_link(scenario, reserved=False), q_inv
        self._of_class = scenario.qos.max_loss, packet_bits

    def bits(self, sinr: ArrayLike, fading: ArrayLike, bandwidth_hz: ArrayLike, csi: Any) -> Any:
        """Of the block in this bandwidth, whose control finds room elsewhere."""
        link = self._link._replace(has_control=False)
        whole_hz = rounded_up(np.asarray(bandwidth_hz), link.prb_hz)
        sinr = np.multiply(sinr, bandwidth_hz) / np.maximum(whole_hz, link.prb_hz)  # same power
        prbs = np.rint(whole_hz / link.prb_hz)
        return self._chosen(link, sinr, fading, csi, _PLENTY_BITS, prbs)["block_bits"]

    def bandwidth_for(self, bits: ArrayLike, sinr: ArrayLike, fading: ArrayLike, csi: Any) -> Any:
        """In whole PRBs, or rounding the grant up would spread its power more thinly."""
        link = self._link
        used_hz = self._chosen(link, sinr, fading, csi, bits, link.carrier_prbs)["used_hz"]
        return rounded_up(used_hz, link.prb_hz)

    def control_hz(self, sinr: ArrayLike, fading: ArrayLike, csi: Any) -> Any:
        link = self._link
        return self._chosen(link, sinr, fading, csi, 0.0, 0.0)["control_prbs"] * link.prb_hz

    def _chosen(self, link: NrLink, sinr: Any, fading: Any, csi: Any, bits: Any, prbs: Any) -> Any:
        csi = flat_csi(fading, *self._of_class) if csi is None else csi
        csi, *numbers = np.broadcast_arrays(csi, sinr, bits, prbs)
        chosen = csi.flatten()
        chosen["sinr"], bits, prbs = (np.array(values, float).ravel() for values in numbers)
        call(_choose, link, chosen, bits, prbs, self._q_inv)
        return chosen.reshape(csi.shape)


@lean_kernel
def _choose(
    link: NrLink, csi: np.ndarray, bits: np.ndarray, prbs: np.ndarray, q_inv: float
) -> None:
    for n in range(len(csi)):
        choose_in(link, csi[n], bits[n], prbs[n], q_inv)
