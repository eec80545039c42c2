"""The law of a block's effective fading, EESM / mean SINR, for a sender with no report.

It is held as chances on a grid of the fading's own quantiles. EESM can be taken of two parts at a
time, so that of many subbands, and its sum over transmissions, are built up pair by pair. No chance
is ever subtracted from another, which keeps the far tail true.
"""

import functools

import numpy as np

from urllcsim.base.cache import cached_arrays, digest
from urllcsim.base.source import source_digest

from ...channel.fading import FadingLaw

LOG_LOADS = np.r_[-30, -4:8:0.4, 8:20:1.0, 20:45:3.0]
"""ln(mean SINR x antennas / beta), on which the law depends: EESM goes from mean to minimum."""
Q_INVS = np.arange(0, 8.1, 0.25)
SECOND_SHARES = np.array([0, 0.004, 0.012, 0.03, 0.07, 0.15, 0.29, 0.5])
"""Correlated transmissions count as two independent ones, of which the lesser has this share."""

_ROUNDS = 4  # with more PRBs in each subband than this, their shares count as no more even
_SCORES = np.r_[-8.6:-4:0.115, -4:1.5:0.08, 1.5:5:0.25]


def pattern_of(prbs: np.ndarray, subbands: int) -> np.ndarray:
    """The index of the way in which so many PRBs fall on the subbands."""
    most = _ROUNDS * subbands
    return np.where(prbs <= most, prbs - 1, most - subbands + (prbs - 1) % subbands)


@functools.lru_cache(maxsize=4)
def log_effective_fading(law: FadingLaw, subbands: int) -> np.ndarray:
    """What it falls below with Q(z); by `SECOND_SHARES`, pattern, `LOG_LOADS` and `Q_INVS`."""

    def build() -> dict[str, np.ndarray]:
        from scipy.special import log_ndtr, ndtr

        depths, log_fadings = law.depths()
        grid = np.exp(_continued(-np.asarray(log_ndtr(_SCORES)), depths, log_fadings))
        edges = np.r_[-np.inf, (_SCORES[1:] + _SCORES[:-1]) / 2, np.inf]
        chances, scales = np.diff(ndtr(edges)), np.exp(LOG_LOADS) / law.antennas
        once = np.stack([_over_subbands(grid, chances, subbands, s) for s in scales], axis=1)
        # Short of independence, what differs between transmissions has no direct path in it.
        shares = np.r_[SECOND_SHARES[:-1] / (1 + law.rician_k), SECOND_SHARES[-1]]
        laws = [_over_time(grid, once, share) for share in shares]
        return {"quantiles": _log_quantiles(grid, np.array(laws))}

    return cached_arrays(f"nr/{digest(law, subbands, source_digest(build))}", build)["quantiles"]


def _continued(x: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """Linear interpolation that goes straight on past the last point."""
    slope = (ys[-1] - ys[-2]) / (xs[-1] - xs[-2])
    return np.interp(x, xs, ys) + slope * np.maximum(x - xs[-1], 0)


def _over_subbands(
    grid: np.ndarray, chances: np.ndarray, subbands: int, scale: float
) -> np.ndarray:
    """The law for each pattern, where mean SINR / beta is `scale`."""
    weaker, gap = np.minimum.outer(grid, grid), scale * np.subtract.outer(grid, grid)
    first_term, second_term = np.expm1(-gap.clip(min=0)), np.expm1(gap.clip(max=0))

    def joined(first: np.ndarray, second: np.ndarray, first_share: float) -> np.ndarray:
        mean = first_share * first_term + (1 - first_share) * second_term
        below, upper = _on_grid(grid, (weaker - np.log1p(mean) / scale).ravel())
        pairs = np.outer(first, second).ravel()
        raised = np.bincount(below + 1, pairs * upper, len(grid))
        return np.bincount(below, pairs * (1 - upper), len(grid)) + raised

    even = {1: chances}
    for count in range(2, subbands + 1):
        even[count] = joined(even[count // 2], even[count - count // 2], count // 2 / count)
    laws = list(even.values())
    for prbs in range(subbands + 1, _ROUNDS * subbands + 1):
        rounds, extra = divmod(prbs, subbands)
        share = extra * (rounds + 1) / prbs
        laws.append(joined(even[extra], even[subbands - extra], share) if extra else even[subbands])
    return np.array(laws)


def _over_time(grid: np.ndarray, laws: np.ndarray, second_share: float) -> np.ndarray:
    """The laws of a weighted mean of two independent draws from each."""
    from scipy.sparse import csr_array

    mean = np.add.outer((1 - second_share) * grid, second_share * grid).ravel()
    (below, upper), pair = _on_grid(grid, mean), np.arange(len(mean))
    first, second = np.divmod(np.r_[pair, pair], len(grid))
    places = np.r_[below, below + 1] * len(grid) + first, second
    landing = csr_array((np.r_[1 - upper, upper], places), (len(mean), len(grid)))
    columns = [np.ascontiguousarray(of_pattern.T) for of_pattern in laws]
    return np.array(
        [np.einsum("gfl,fl->lg", (landing @ c).reshape(-1, *c.shape), c) for c in columns]
    )


def _on_grid(grid: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The point below each value, and the share of its chance that goes to the one above."""
    position = np.interp(values, grid, np.arange(len(grid)))
    below = np.minimum(position.astype(np.intp), len(grid) - 2)
    return below, position - below


def _log_quantiles(grid: np.ndarray, laws: np.ndarray) -> np.ndarray:
    from scipy.special import ndtri

    log_edges = np.log(grid[1:] * grid[:-1]) / 2
    scores = ndtri(laws.cumsum(axis=-1)[..., :-1].clip(1e-300, 1 - 1e-9))
    rows = [np.interp(-Q_INVS, row, log_edges) for row in scores.reshape(-1, len(log_edges))]
    return np.reshape(rows, (*laws.shape[:-1], -1))
