"""What traffic and fading models share: constants of their own, and state in plain arrays."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike


class Constant:
    """Holds nothing that a run changes, so a copy of the run shares it."""

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self


class Users(NamedTuple):
    """Those for whom a model draws: `rows` of the other arrays."""

    rows: np.ndarray
    keys: np.ndarray
    """Of their random draws."""
    speeds_m_per_s: np.ndarray
    state: list[np.ndarray]


class Replica(NamedTuple):
    """What a model draws for some users in another run that could have been."""

    values: np.ndarray
    """By user and frame."""
    weight: float = 1.0
    """The likelihood ratio, where rare values were made more likely."""
    shift_frames: int = 0
    """How much later in their own traffic the users were taken."""
    waits: np.ndarray | None = None
    """Of traffic that `has_instants`, as `draw_waits` gives them."""


class Model(Constant, ABC):
    dtype: DTypeLike
    """Of what it draws."""
    state: tuple[DTypeLike, ...] = ()
    """For each, the engine keeps an array with a row for every user, zero when it joins."""

    @abstractmethod
    def draw(self, users: Users, first_frame: int, out: np.ndarray) -> None:
        """Fill `out[row, frame - first_frame]` for each of `users.rows`.

        A user's frames are asked for once and in order, in pieces of any length, and several
        threads may ask at once for different users.
        """

    def replica(
        self,
        keys: np.ndarray,
        speeds_m_per_s: np.ndarray,
        frames: range,
        focus: slice,
        rng: np.random.Generator,
    ) -> Replica:
        """Fresh draws for the users of these keys, for the estimated measure.

        Their speeds are given by user and frame. A model keeps what a seed draws for a whole run,
        such as a phase, and may make what causes losses more likely within `focus`.
        """
        users = len(keys)
        values, state = np.empty((users, len(frames)), self.dtype), self.new_state(users)
        fresh = Users(np.arange(users), fresh_keys(rng, users), speeds_m_per_s.mean(axis=1), state)
        self.draw(fresh, frames.start, values)
        return Replica(values)

    def new_state(self, users: int) -> list[np.ndarray]:
        return [np.zeros(users, dtype) for dtype in self.state]


def fresh_keys(rng: np.random.Generator, count: int) -> np.ndarray:
    return rng.integers(2**63, size=count)
