"""The NR link, as the step sees it."""

from typing import Any, NamedTuple

import numpy as np

from urllcsim.scenarios import Scenario

from ...channel.fading import FadingLaw
from ...numerics.compiling import with_methods
from .adaptation import ADAPTIVE, choose_block, mean_report
from .bler import bler_curves, error_on, is_decodable
from .blind import blind_table
from .eesm import eesm
from .forecast import Scattering
from .mcs import MCS_TABLES
from .transport_block import MAX_PRBS, information_bits, is_large_enough, transport_block_bits

_GRANT_ELEMENTS = 72
_DOUBLING_SINRS = tuple(10 ** (sinr_db / 10) for sinr_db in (6, 3, 0, -3))
_SCHEME = np.dtype([("eesm_beta", "f8"), ("prbs_per_bit", "f8")])


@with_methods
class NrLink(NamedTuple):
    """`csi` is a record with the fields of `CSI`, and `sinr` a PRB's mean SINR before fading."""

    noise_w_per_hz: float
    prb_hz: float
    resource_block_hz: float
    """Zero for reservations, which may hold part of a PRB on average."""
    carrier_prbs: int
    """For reservations, which were already fitted to the band, those of the widest carrier."""
    elements_per_prb: int
    subbands: int
    has_control: bool
    fixed_mcs: int
    scattering: Scattering
    schemes: np.ndarray
    sizes: np.ndarray
    """Bits, by MCS and PRBs. They never fall as PRBs are added, so some are of unusable blocks."""
    curves: np.ndarray
    blind: np.ndarray

    def choose(self, csi: Any, sinr: float, bits: float, most_prbs: int, q_inv: float) -> float:
        """The size of the block for a backlog of `bits`; 0 if none can be sent.

        It sets `csi.mcs`, `csi.prbs` and `csi.is_assured`. The target is a BLER of Q(`q_inv`) at
        the report, or if `q_inv` is infinite, the loss budget after all transmissions.
        """
        return choose_block(self, csi, sinr, bits, most_prbs, q_inv)

    def transport_bits(self, mcs: int, prbs: int) -> float:
        """Zero for an unusable block."""
        return self.sizes[mcs, prbs] if is_decodable(self.curves[mcs, prbs]) else 0.0

    def control_prbs(self, csi: Any, sinr: float) -> float:
        """What a dynamic grant takes, by the mean SINR of the reported subbands."""
        if not self.has_control:
            return 0.0
        reported_sinr, elements = sinr * mean_report(csi, self.subbands), _GRANT_ELEMENTS
        for doubling_sinr in _DOUBLING_SINRS:
            elements <<= reported_sinr <= doubling_sinr
        return elements / self.elements_per_prb

    def effective_sinr(
        self, mcs: int, prbs: int, start: int, sinr: float, fading: np.ndarray
    ) -> float:
        """Of PRBs that take the subbands in turn from `start`, which is less than `subbands`."""
        return eesm(self.schemes[mcs].eesm_beta, sinr, fading, self.subbands, prbs, start)

    def error_at(self, mcs: int, prbs: int, effective_sinr: float) -> float:
        """The BLER, or 0 where it is under 2e-30."""
        return error_on(self.curves[mcs, prbs], effective_sinr)


def nr_link(scenario: Scenario, reserved: bool) -> NrLink:
    """The link of a scenario with `[nr]`: for reservations, or else for dynamic grants."""
    nr, law = scenario.nr, FadingLaw.of(scenario)
    assert nr is not None
    table, elements, all_prbs = MCS_TABLES[nr.mcs_table], nr.elements_per_prb, range(MAX_PRBS + 1)
    schemes = [(mcs.eesm_beta, 1 / information_bits(mcs, 1, elements)) for mcs in table]
    sizes = [
        transport_block_bits(mcs, all_prbs, elements) * is_large_enough(mcs, all_prbs, elements)
        for mcs in table
    ]
    if scenario.channel.fading == "none":
        scattering, blind = Scattering(), np.zeros((1, 1, 1, 1), np.float32)
    else:
        scattering = Scattering.of(law)
        blind = blind_table(law, scenario.subbands, nr.mcs_table, elements)
    return NrLink(
        noise_w_per_hz=scenario.cell.noise_w_per_hz,
        prb_hz=float(nr.prb_hz),
        resource_block_hz=0.0 if reserved else float(nr.prb_hz),
        carrier_prbs=MAX_PRBS if reserved else scenario.carrier_prbs,
        elements_per_prb=elements,
        subbands=scenario.subbands,
        has_control=nr.control and not reserved,
        fixed_mcs=ADAPTIVE if nr.mcs == "adaptive" else nr.mcs,
        scattering=scattering,
        schemes=np.array(schemes, _SCHEME),
        sizes=np.array(sizes, float),
        curves=bler_curves(nr.mcs_table, elements),
        blind=blind,
    )
