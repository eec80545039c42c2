"""All in which links differ, to `explain`."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import pandas as pd

from urllcsim.scenarios import Scenario
from urllcsim.simulator import Frame
from urllcsim.simulator.engine.engine import Engine

Row = dict[str, Any]


class Served(NamedTuple):
    """The watched user, in a frame that has just been served."""

    engine: Engine
    row: int
    frame: Frame
    bandwidth_hz: float


class Account(ABC):
    """Of one user in one replay. In the sentences, `life` has the rows of the packet's service
    frames, by frame, as far as they were watched."""

    def __init__(self) -> None:
        self.transmissions: list[Row] = []
        """Where a block may be sent more than once: a row for each time."""

    def remember(self, engine: Engine, row: int) -> None:  # noqa: B027
        """Called after any frames, watched or not."""

    @abstractmethod
    def blocks(self, served: Served) -> Row:
        """The frame's `block_bits` and `block_failed`, and any columns of the link's own."""

    @staticmethod
    @abstractmethod
    def why_late(life: pd.DataFrame, transmissions: pd.DataFrame, scenario: Scenario) -> str: ...

    @staticmethod
    @abstractmethod
    def why_corrupted(
        life: pd.DataFrame, transmissions: pd.DataFrame, scenario: Scenario
    ) -> str: ...
