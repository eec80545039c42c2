"""The modulation and coding schemes of TS 38.214, tables 5.1.3.1-1 to -3."""

from typing import NamedTuple


class Mcs(NamedTuple):
    modulation_bits: int
    rate_x1024: float

    @property
    def rate(self) -> float:
        return self.rate_x1024 / 1024

    @property
    def modulation(self) -> str:
        return "QPSK" if self.modulation_bits == 2 else f"{2**self.modulation_bits}QAM"

    @property
    def eesm_beta(self) -> float:
        return _EESM_BETAS.get(self, _EESM_BETAS[_QPSK[0]])  # only lower rates have none


def _schemes(modulation_bits: int, *rates_x1024: float) -> tuple[Mcs, ...]:
    return tuple(Mcs(modulation_bits, rate) for rate in rates_x1024)


_LOW_RATE_QPSK = _schemes(2, 30, 40, 50, 64, 78, 99)
_QPSK = _schemes(2, 120, 157, 193, 251, 308, 379, 449, 526, 602, 679)
_QAM16 = _schemes(4, 340, 378, 434, 490, 553, 616, 658)
_QAM64 = _schemes(6, 438, 466, 517, 567, 616, 666, 719, 772, 822, 873, 910, 948)
_QAM256 = _schemes(8, 682.5, 711, 754, 797, 841, 885, 916.5, 948)

MCS_TABLES = {
    1: _QPSK + _QAM16 + _QAM64,
    2: _QPSK[::2] + _QAM16[1:] + _QAM64[1:10] + _QAM256,
    3: _LOW_RATE_QPSK + _QPSK[:9] + _QAM16[:6] + _QAM64[:8],
}
"""By the table's number, then by the MCS's index."""

_EESM_BETAS = {
    mcs: beta
    for schemes, betas in [
        (_QPSK, (1.60, 1.61, 1.63, 1.65, 1.67, 1.70, 1.73, 1.76, 1.79, 1.82)),
        (_QAM16, (3.97, 4.27, 4.71, 5.16, 5.66, 6.16, 6.50)),
        (_QAM64[:6], (9.95, 10.97, 12.92, 14.96, 17.06, 19.33)),
        (_QAM64[6:], (21.85, 24.51, 27.14, 29.94, 32.05, 34.28)),
        (_QAM256, (56.48, 65.0, 78.58, 92.48, 106.27, 118.74, 126.36, 132.54)),
    ]
    for mcs, beta in zip(schemes, betas, strict=True)
}
