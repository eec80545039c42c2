"""A carrier whose equal parts fade independently, each by the scenario's fading model."""

import numpy as np

from urllcsim.scenarios import Scenario

from ..numerics.compiling import kernel
from ..numerics.draws import SUBBAND, stream
from ..numerics.model import Replica, Users
from .fading import FadingModel


class SubbandFading(FadingModel):
    """It fills a row for each subband of each user, as if each were a user of `model`."""

    def __init__(self, scenario: Scenario, model: FadingModel) -> None:
        super().__init__(scenario)
        self.model, self.subbands = model, scenario.subbands
        self.state = tuple((dtype, (self.subbands,)) for dtype in model.state)
        self.fade_frames, self.max_users = model.fade_frames, model.max_users / self.subbands
        self.is_gaussian = model.is_gaussian
        self.replica_effort = max(model.replica_effort, 0.5) * self.subbands

    def draw(self, users: Users, first_frame: int, out: np.ndarray) -> None:
        keys, speeds = _keys(users.keys, self.subbands), users.speeds_m_per_s.repeat(self.subbands)
        state = [array.reshape(len(keys), *array.shape[2:]) for array in users.state]
        self.model.draw(Users(np.arange(len(keys)), keys, speeds, state), first_frame, out)

    def replica(
        self,
        keys: np.ndarray,
        speeds_m_per_s: np.ndarray,
        frames: range,
        focus: slice,
        rng: np.random.Generator,
    ) -> Replica:
        speeds = speeds_m_per_s.repeat(self.subbands, axis=0)
        keys = _keys(keys, self.subbands)
        return self.model.subband_replica(keys, speeds, frames, focus, rng, self.subbands)

    def scattering(
        self, speed_m_per_s: float, frames: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return self.model.scattering(speed_m_per_s, frames, rng)

    def wavelengths_per_frame(self, speeds_m_per_s: np.ndarray) -> np.ndarray:
        return self.model.wavelengths_per_frame(speeds_m_per_s)


@kernel
def _keys(user_keys: np.ndarray, subbands: int) -> np.ndarray:
    keys = np.empty(len(user_keys) * subbands, np.int64)
    for row in range(len(keys)):
        keys[row] = stream(stream(user_keys[row // subbands], SUBBAND), row % subbands)
    return keys
