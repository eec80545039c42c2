"""Large-scale gain: what distance and shadowing do to a user's signal."""

import math

import numpy as np

from urllcsim.scenarios import Scenario, place_users

from ..numerics.compiling import kernel
from ..numerics.draws import SHADOWING, random_bits, stream
from ..numerics.model import Constant
from ..numerics.quantiles import normal_quantiles, quantile_at
from .path_loss import MODELS, PathLoss

_EXPECTED_DEVIATIONS = 3


class Channel(Constant):
    state = np.dtype([("db", "f8"), ("x_m", "f8"), ("y_m", "f8"), ("draws", "i8")])
    """Each user's shadowing, and where that was last drawn."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        keys, model = scenario.channel, MODELS[scenario.channel.path_loss]
        self.shadowing_db = model.shadowing_db if keys.shadowing_db is None else keys.shadowing_db
        self.decorrelation_m = keys.decorrelation_m or model.decorrelation_m
        self._path_loss = PathLoss(keys)

    def path_gain(self, distance_m: np.ndarray | float) -> np.ndarray:
        """The linear gain at these distances along the ground, without shadowing."""
        return self._path_loss.gain(distance_m)

    @property
    def gain_range(self) -> tuple[float, float]:
        """The weakest and strongest gain that a user in the cell can be expected to have."""
        edge, nearest = self.path_gain(self.scenario.cell.radius_m), self.path_gain(0.0)
        margin = 10 ** (_EXPECTED_DEVIATIONS * self.shadowing_db / 10)
        return float(edge) / margin, float(nearest) * margin

    def sample_gains(self, rng: np.random.Generator, shape: int | tuple[int, ...]) -> np.ndarray:
        """The gains of independent users placed at random, as the scenario places them."""
        gain = self.path_gain(np.hypot(*place_users(self.scenario, rng, shape)))
        if self.shadowing_db:
            gain *= 10 ** (rng.normal(0, self.shadowing_db, shape) / 10)
        return gain

    def gains(
        self, keys: np.ndarray, places: np.ndarray, distance_m: np.ndarray, state: np.ndarray
    ) -> np.ndarray:
        """The gains of users who have moved to these `x_m` and `y_m`, or have just joined."""
        gain = self.path_gain(distance_m)
        if self.shadowing_db:
            law = self.shadowing_db, self.decorrelation_m, normal_quantiles()
            _shadow(keys, places, state, gain, *law)
        return gain


@kernel
def _shadow(
    keys: np.ndarray,
    places: np.ndarray,
    state: np.ndarray,
    gain: np.ndarray,
    shadowing_db: float,
    decorrelation_m: float,
    normal: np.ndarray,
) -> None:
    """Gudmundson's model. A user draws once for each of its own moves, whatever others do."""
    for row in range(len(keys)):
        place, shadow = places[row], state[row]
        moved_m = math.sqrt((place.x_m - shadow.x_m) ** 2 + (place.y_m - shadow.y_m) ** 2)
        if moved_m or not shadow.draws:
            kept = math.exp(-moved_m / decorrelation_m) if shadow.draws else 0.0
            fresh = quantile_at(normal, random_bits(stream(keys[row], SHADOWING), shadow.draws))
            shadow.db = kept * shadow.db + math.sqrt(1 - kept**2) * shadowing_db * fresh
            shadow.x_m, shadow.y_m, shadow.draws = place.x_m, place.y_m, shadow.draws + 1
        gain[row] *= math.exp(shadow.db * (math.log(10) / 10))
