"""Small-scale fading: the power gain g of a user's channel in one frame, summed over antennas."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from urllcsim.base.cache import cached_arrays, digest
from urllcsim.base.source import source_digest
from urllcsim.scenarios import Scenario

from ..numerics.compiling import kernel
from ..numerics.draws import FADING, stream
from ..numerics.model import Model, Replica, Users
from ..numerics.quantiles import draw_row, quantile_table


@dataclass(frozen=True)
class FadingLaw:
    """The distribution of g: Gamma(antennas, 1), or its Rician form with the same mean.

    With an infinite Rician factor it is that mean, and there is no fading.
    """

    antennas: int
    rician_k: float = 0.0

    @classmethod
    def of(cls, scenario: Scenario) -> "FadingLaw":
        k_db = math.inf if scenario.channel.fading == "none" else scenario.channel.rician_k_db
        return cls(scenario.cell.antennas, 0.0 if k_db is None else 10 ** (k_db / 10))

    def quadrature(self, nodes: int, tail: float = 1e-10) -> tuple[np.ndarray, np.ndarray]:
        """Values of g and weights, for expectations over all but `tail` at either end.

        This is the trapezoid rule in ln g, which unlike Gauss-Laguerre resolves deep fades.
        """
        return _quadrature(self, nodes, tail)

    def depths(self) -> tuple[np.ndarray, np.ndarray]:
        """A table of falling ln g against the depth of the fade, -ln P(a smaller g)."""
        return _depths(self)

    @property
    def quantiles(self) -> np.ndarray:
        """The table from which `quantile_at` draws g."""
        return _quantiles(self)

    def _distribution(self) -> Any:
        from scipy import stats

        if not self.rician_k:
            return stats.gamma(self.antennas)
        if math.isinf(self.rician_k):  # a point, with just enough width to have a density
            return stats.uniform(self.antennas * (1 - 1e-9), self.antennas * 2e-9)
        degrees = 2 * self.antennas
        return stats.ncx2(degrees, degrees * self.rician_k, scale=0.5 / (1 + self.rician_k))


@functools.lru_cache(maxsize=16)
def _quantiles(law: FadingLaw) -> np.ndarray:
    return quantile_table(law, law._distribution)


@functools.lru_cache(maxsize=16)
def _depths(law: FadingLaw) -> tuple[np.ndarray, np.ndarray]:
    def build() -> dict[str, np.ndarray]:
        depth = np.linspace(1e-3, 6, 2000) ** 2
        return {"depth": depth, "log_fading": np.log(law._distribution().ppf(np.exp(-depth)))}

    table = cached_arrays(f"fading/{digest(law, 'depths', source_digest(build))}", build)
    return table["depth"], table["log_fading"]


@functools.cache
def _quadrature(law: FadingLaw, nodes: int, tail: float) -> tuple[np.ndarray, np.ndarray]:
    def build() -> dict[str, np.ndarray]:
        distribution = law._distribution()
        fading = np.geomspace(distribution.ppf(tail), distribution.isf(tail), nodes)
        weights = distribution.pdf(fading) * fading
        return {"fading": fading, "weights": weights / weights.sum()}

    rule = cached_arrays(f"fading/{digest(law, nodes, tail, source_digest(build))}", build)
    return rule["fading"], rule["weights"]


class FadingModel(Model):
    """It draws g in each frame, for all rows. Links are sized for g that follows `law`."""

    dtype = np.float64
    is_memoryless = False
    """If so, the estimated measure draws it afresh in any frame, from `law`."""
    is_gaussian = False
    """If so, it has `scattering`, with which the estimated measure finds rare fades on NR."""
    replica_effort = 0.0
    """What one user-frame of a `replica` takes, in user-frames of an estimate."""
    fade_frames = 1.0
    """About how long the slowest user's fades last."""
    max_users = math.inf

    def __init__(self, scenario: Scenario) -> None:
        self.law = FadingLaw.of(scenario)

    def wavelengths_per_frame(self, speeds_m_per_s: np.ndarray) -> np.ndarray:
        """How fast CSI ages at these speeds. By default it says nothing of later frames."""
        return np.full(len(speeds_m_per_s), math.inf)

    def scattering(
        self, speed_m_per_s: float, frames: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """The matrix that makes white noise into a channel of variance 1 in these frames."""
        raise NotImplementedError

    def subband_replica(
        self,
        keys: np.ndarray,
        speeds_m_per_s: np.ndarray,
        frames: range,
        focus: slice,
        rng: np.random.Generator,
        subbands: int,
    ) -> Replica:
        """A `replica` in which so many rows in turn are one user's."""
        return self.replica(keys, speeds_m_per_s, frames, focus, rng)


class NoFading(FadingModel):
    """AWGN: the antennas give their array gain and nothing else."""

    is_memoryless = True

    def draw(self, users: Users, first_frame: int, out: np.ndarray) -> None:
        out[:] = self.law.antennas

    def wavelengths_per_frame(self, speeds_m_per_s: np.ndarray) -> np.ndarray:
        return np.zeros(len(speeds_m_per_s))


class IndependentFading(FadingModel):
    """A fresh draw in every frame, as frequency hopping gives."""

    is_memoryless = is_gaussian = True

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        self._quantiles = self.law.quantiles

    def draw(self, users: Users, first_frame: int, out: np.ndarray) -> None:
        _draw_independent(users.keys, first_frame, out, self._quantiles)

    def scattering(
        self, speed_m_per_s: float, frames: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return np.eye(len(frames))


@kernel
def _draw_independent(
    keys: np.ndarray, first_frame: int, out: np.ndarray, quantiles: np.ndarray
) -> None:
    for row in range(len(keys)):
        draw_row(quantiles, stream(keys[row], FADING), first_frame, out[row])
