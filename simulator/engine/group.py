"""Views of the state for consecutive users, made once for each change of who is in the cell."""

import numpy as np

from ..mac.radio import Arrays
from ..numerics.model import Users
from ..radio import AirInterface
from .state import State

_MOST_PARTS = 2000  # that are kept; spans of each length cut the users into other parts


class Group:
    """`model_state` names the arrays of each class's traffic, the fading and the radio."""

    def __init__(
        self, state: State, rows: range, model_state: list[list[str]], air: AirInterface
    ) -> None:
        self.rows, self._state, self._model_state, self._air = rows, state, model_state, air
        own = slice(rows.start, rows.stop)
        *of_models, self.radio_state = (
            [state[name][own] for name in names] for names in model_state
        )
        shared = [state[name][own] for name in Arrays._fields[:-1]]
        self.arrays = Arrays._make([*shared, air.arrays(self.radio_state)])
        self.arrived, users = state["arrived"][own], self.arrays.users
        self.user_id, self.user_class = read_only(users["id"]), read_only(users["user_class"])
        self.keys, speeds = users["key"].copy(), state["speeds"][own]
        self.members = [(self.user_class == n).nonzero()[0] for n in range(len(of_models) - 1)]
        """For each class, its users' rows within the group."""
        self.of_model = [
            Users(rows, self.keys, speeds, arrays)
            for rows, arrays in zip([*self.members, np.arange(len(users))], of_models, strict=True)
        ]
        self._parts: dict[range, Group] = {}

    def part(self, rows: range) -> "Group":
        if (part := self._parts.get(rows)) is None:
            part = Group(self._state, rows, self._model_state, self._air)
            if len(self._parts) < _MOST_PARTS:
                self._parts[rows] = part
        return part


def read_only(array: np.ndarray) -> np.ndarray:
    """A copy that a plugin may keep but not change."""
    array = array.copy()
    array.flags.writeable = False
    return array
