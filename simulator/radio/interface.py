"""The side of a radio that the engine meets in Python: its arrays, its draws, what it shows."""

import math
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from urllcsim.scenarios.limits import MAX_QUEUE_ROWS

from ..channel import FadingModel
from ..mac.answers import Frame
from ..mac.queues import BATCH
from ..mac.radio import Arrays, Radio, Tile
from ..numerics.model import Constant, Users
from ..traffic import TrafficModel


class AirInterface(Constant):
    """As it stands, that of a radio with no state of its own, whose sender knows the fading."""

    batch: np.dtype = BATCH
    """The records of a queue."""
    state: tuple[DTypeLike, ...] = ()
    """For each, the engine keeps an array with a row for every user, zero when it joins."""
    subbands = 1
    is_blind = False
    """Whether blocks fail by fading that the sender does not know."""
    report_frames = 0
    """The greatest age of the fading that a block is chosen by."""
    packet_effort = 0.0
    """What a packet takes, in user-frames of an estimate."""

    def __init__(self, radio: Radio, traffic: Sequence[TrafficModel], fading: FadingModel) -> None:
        self.radio, self.traffic, self.fading = radio, traffic, fading
        self.queue_rows = max(model.most_batches for model in traffic)
        self.max_users = MAX_QUEUE_ROWS // self.queue_rows
        """As many as a scenario with these queues may have."""

    def arrays(self, state: Sequence[np.ndarray]) -> Any:
        """`Arrays.radio`, from the arrays that `state` asks for."""
        return None

    def join(self, own: Any, row: Any, user_class: int) -> None:
        """Set up a newcomer's row of `Arrays.radio`."""

    def draws(
        self,
        of_model: Sequence[Users],
        state: Sequence[np.ndarray],
        first_frame: int,
        fading: np.ndarray,
    ) -> Any:
        """`Tile.radio`. `of_model` has the users of each class, and then all."""
        return None

    def shown(self, arrays: Arrays, tile: Tile, start: int) -> tuple[Iterable[Any], ...]:
        """A `Frame`'s fading, CSI and free band, from `start` on. Each is read once it is open."""
        raise NotImplementedError

    def window_draws(self, fading: np.ndarray, speeds_m_per_s: np.ndarray, waits: Any) -> Any:
        """For `Radio.draws_of_path`, from each frame's `Tile.fading` and each span's speeds."""
        return None

    def deciding_frames(self, frames: range) -> np.ndarray:
        """If it `is_blind`: for a block that begins in each of these frames, that of its report
        and then those of its transmissions. They count from the first, and lie far off if none."""
        raise NotImplementedError

    def shown_to_paths(
        self, fading: np.ndarray, rows: np.ndarray, opened: Iterable[tuple[Arrays, Tile]]
    ) -> Iterable[tuple[Any, ...]]:
        """As `shown`, for each path of an estimate in one frame, and of the users in `rows`."""
        fading = fading[:, rows]
        fading.flags.writeable = False
        return zip(fading, repeat(None), repeat(math.inf))

    def known_from(self, frame: Frame, user_class: np.ndarray) -> Any:
        """What `share_band` needs of `Arrays.radio`, for a scheduler that is asked in Python."""
        return None

    def data_hz(self, known: Any, granted_hz: np.ndarray) -> np.ndarray:
        """The shares of a band that `share_band` gave, less their control."""
        return granted_hz
