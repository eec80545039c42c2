"""The mean SINR at which a block meets a loss budget, whatever was reported."""

import functools
import math
from typing import Any

import numpy as np

from urllcsim.base.cache import cached_arrays, digest
from urllcsim.base.source import source_digest

from ...channel.fading import FadingLaw
from ...numerics.compiling import inlined
from .bler import CURVE_Q_INVS, bler_curves
from .diversity import LOG_LOADS, Q_INVS, SECOND_SHARES, log_effective_fading, pattern_of
from .forecast import FIRST_Q_INV, correlation
from .mcs import MCS_TABLES

_MAX_TRANSMISSIONS = 4  # more count as this many
_BUDGETS = 8  # tabulated at Q(1), Q(2) and so on
_ANGLES = np.linspace(0, np.pi / 2, 9)
_SIDELOBE_WAVELENGTHS = 0.269  # from here on, |J0| stays under 0.41
_SHARES = len(SECOND_SHARES)


@functools.lru_cache(maxsize=4)
def blind_table(law: FadingLaw, subbands: int, mcs_table: int, elements_per_prb: int) -> np.ndarray:
    """ln of that SINR, by `timing_of`, MCS, PRBs and budget. At 0 PRBs is the least of all."""

    def build() -> dict[str, np.ndarray]:
        fading, curves = (
            log_effective_fading(law, subbands),
            bler_curves(mcs_table, elements_per_prb),
        )
        log_betas = np.log([mcs.eesm_beta for mcs in MCS_TABLES[mcs_table]])[:, None, None]
        log_needs = 2 * np.log(curves[:, 1:]) - log_betas
        patterns = pattern_of(np.arange(1, curves.shape[1]), subbands)
        budgets, combined = np.arange(1.0, _BUDGETS + 1), np.arange(1, _MAX_TRANSMISSIONS + 1)
        loads = np.empty((len(combined), _SHARES, *log_needs.shape[:2], _BUDGETS), np.float32)
        for pattern in np.unique(patterns):
            own = patterns == pattern
            needs, reached = log_needs[:, own], fading[:, pattern] + LOG_LOADS[:, None]
            # Where a dead subband caps EESM, rounding must not make more SINR look worse.
            reached = np.minimum.accumulate(reached[:, ::-1], axis=1)[:, ::-1]
            reached -= math.log(law.antennas)
            first = _log_load(reached[:1], needs, np.array([FIRST_Q_INV]), combined[:1])
            loads[:, :, :, own] = np.maximum(_log_load(reached, needs, budgets, combined), first)
        table = np.concatenate([loads[0, :1], *loads[1:]]) + log_betas - math.log(law.antennas)
        table = np.concatenate([table.min(axis=2, keepdims=True), table], axis=2)
        return {"log_sinr": table.astype(np.float32)}

    key = digest(law, subbands, mcs_table, elements_per_prb, source_digest(build))
    return cached_arrays(f"nr/{key}", build)["log_sinr"]


def _log_load(
    reached: np.ndarray, needs: np.ndarray, q_invs: np.ndarray, combined: np.ndarray
) -> np.ndarray:
    """The least of `LOG_LOADS` that meets each budget; by transmissions, share, block and budget.

    `reached` and `needs` are quantiles of ln(SINR / beta): the channel's and the decoder's. A block
    must survive each way to part z between the two, as z sin and z cos of an angle.
    """
    from scipy.interpolate import make_interp_spline

    need_at = make_interp_spline(CURVE_Q_INVS, needs.clip(max=1e3), k=1, axis=-1)
    reached_at = make_interp_spline(Q_INVS, reached, k=1, axis=-1)
    loads = np.full((len(q_invs), len(reached), len(combined), *needs.shape[:-1]), -np.inf)
    for q_inv, of_budget in zip(q_invs, loads, strict=True):
        for angle in _ANGLES:
            need = need_at(q_inv * np.cos(angle)) - np.log(combined)[:, None, None]
            for levels, load in zip(reached_at(q_inv * np.sin(angle)), of_budget, strict=True):
                np.maximum(load, np.interp(need, levels, LOG_LOADS, right=1e3), out=load)
    return loads.transpose(2, 1, 3, 4, 0)


@inlined
def timing_of(csi: Any) -> int:
    """The table's row for so many transmissions, so far apart."""
    count = csi.transmissions
    if count == 1:
        return 0
    share = _SHARES - 1
    if csi.last_age_wavelengths < math.inf:
        # Two transmissions this far apart are spread as widely as all of them are.
        apart = csi.last_age_wavelengths - csi.first_age_wavelengths
        apart *= math.sqrt((count + 1) / (3 * (count - 1)))
        second_share, share = (1 - correlation(min(apart, _SIDELOBE_WAVELENGTHS))) / 2, 0
        for index in range(1, _SHARES):
            share += SECOND_SHARES[index] <= second_share
    return 1 + (min(count, _MAX_TRANSMISSIONS) - 2) * _SHARES + share


@inlined
def blind_log_sinr(budgets: np.ndarray, q_inv: float) -> float:
    """From one block's entries in the table."""
    below = min(max(int(q_inv), 1), _BUDGETS - 1)
    low, high = budgets[np.uint64(below - 1)], budgets[np.uint64(below)]
    return low + max(q_inv - below, 0.0) * (high - low)
