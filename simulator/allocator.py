"""The two interfaces through which a plugin shares out bandwidth and power."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np

from urllcsim.base.errors import blaming
from urllcsim.scenarios import InputError, Scenario

from .mac.answers import Allocation, Frame
from .sizing import Link


class Allocator(ABC):
    """What all allocators share. One is built as `Class(scenario, **parameters)`."""

    scenario: Scenario
    parameters: dict[str, Any]
    """The keywords that it was built with, which are stored with a result."""
    rng: np.random.Generator
    """Seeded afresh for each run."""
    _run_token: object = None  # says which `Simulation` its memory belongs to
    user_id: np.ndarray = np.empty(0, np.int64)
    """Whose values `allocate` is given, in the order of joining."""
    user_class: np.ndarray | None = None
    """Each of those users' index into `links`; None where the scenario has no classes."""
    order_matters = False
    """Whether a user's share may depend on its place in the list, which `check` otherwise tests."""

    def __new__(cls, scenario: Any = None, *_positional: Any, **parameters: Any) -> Self:
        # Here, not in __init__, so that a subclass cannot forget it.
        self = super().__new__(cls)
        self.scenario, self.parameters, self.rng = scenario, parameters, np.random.default_rng(0)
        return self

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario

    @cached_property
    def links(self) -> tuple[Link, ...]:
        """The link of each class of users."""
        return tuple(map(Link, self.scenario.by_class().values()))

    @cached_property
    def link(self) -> Link:
        """The link that all users share: the design loss, the rate formula and the curve."""
        if len(self.links) > 1:
            raise InputError(
                f"{type(self).__name__} uses one link for all users, but the scenario has "
                "several classes; an allocator for it reads self.links and self.user_class"
            )
        return self.links[0]

    def prepare(self) -> None:  # noqa: B027
        """Do any slow work, such as training. Called before each run; later calls cost nothing."""

    def reset(self) -> None:  # noqa: B027
        """Forget the last run. Called as each run starts, after `rng` is seeded."""

    def caveats(self) -> list[str]:
        """What in the scenario this allocator is not made for. It is said before the run."""
        return []

    def remarks(self) -> list[str]:
        """What a reader should know of the run that has just ended."""
        return []


class GainAllocator(Allocator):
    """Sees the large-scale gains alone. Its answer stands until users or gains change."""

    @abstractmethod
    def allocate(self, gain: np.ndarray) -> Allocation:
        """Share out the cell among users with these linear gains, of shape (K,), K >= 1."""

    def caveats(self) -> list[str]:
        control, found = self.scenario.control, []
        if control.period_ms or control.delay_ms:
            found.append("links are sized for fresh gains, and a newcomer waits for its share")
        return found


class FrameAllocator(Allocator):
    """Sees the fading and the queues too, and is asked in every frame."""

    @abstractmethod
    def allocate(self, frame: Frame) -> Allocation:
        """Share out the cell for this frame."""


def start_run(allocator: Allocator, scenario: Scenario, seed: int) -> list[str]:
    """Make an allocator ready for a run, and return its caveats."""
    if not isinstance(allocator, GainAllocator | FrameAllocator):
        raise InputError(
            f"{allocator!r:.60} is not a GainAllocator or FrameAllocator object; "
            "load_allocator(name, scenario) makes one from a name"
        )
    name = type(allocator).__name__
    if not isinstance(allocator.scenario, Scenario):
        raise InputError(f"{name} must be built with the scenario as its first argument")
    for table in ("nr", "cell", "frame", "traffic", "qos", "channel", "classes", "control"):
        if getattr(allocator.scenario, table) != getattr(scenario, table):
            raise InputError(f"{name} was built for another [{table}]; build it for this scenario")
    with blaming(f"The allocator {name} cannot start"):
        allocator.prepare()
        allocator.rng = np.random.default_rng([seed, 2])
        allocator.reset()
        return caveats_of(allocator)


def caveats_of(allocator: Allocator) -> list[str]:
    caveats = allocator.caveats()
    if not isinstance(caveats, list | tuple):
        raise InputError(f"{type(allocator).__name__}.caveats() must return a list of sentences")
    return list(caveats)
