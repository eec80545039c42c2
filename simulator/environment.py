"""The engine as a Gymnasium environment. Importing this registers `urllcsim/Cell-v0`."""

from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter
from typing import Any

import gymnasium
import numpy as np

from urllcsim.scenarios import InputError, load_scenario
from urllcsim.scenarios.loading import ScenarioSource

from .cell import UserProcess
from .mac.answers import Frame
from .policy_allocator import PolicyAllocator
from .recording.run import Run
from .simulation import Simulation

_NOBODY = Frame._make([0, *[np.empty(0)] * 5, None, 0.0])
_REPORTED = itemgetter("delivered", "late", "corrupted", "bandwidth_hz_frames")


class CellEnv(gymnasium.Env[Any, Any]):
    """An episode is one run of the scenario, and a step is one decision in it.

    The reward is minus the packets lost since the last decision, less `price_per_mhz` for each
    megahertz used in each frame. `reset(seed=n)` meets what `simulate(..., seed=n)` meets,
    and so does a `copy.deepcopy` from where it was made.
    """

    def __init__(
        self,
        scenario: ScenarioSource = "road",
        overrides: Mapping[str, Any] | None = None,
        *,
        max_users: int | None = None,
        action: str = "order",
        price_per_mhz: float = 0.0,
        adapter: Callable[..., PolicyAllocator] = PolicyAllocator,
        processes: Iterable[UserProcess] = (),
        render_mode: None = None,
    ) -> None:
        if render_mode is not None:
            # A TypeError, by which clients such as Stable-Baselines3 know to ask for none.
            raise TypeError("The environment has no render_mode; plot its `run` instead")
        if not 0 <= price_per_mhz < np.inf:
            raise InputError(f"price_per_mhz = {price_per_mhz} should be finite and not negative")
        self.scenario = load_scenario(scenario, overrides)
        self.adapter = adapter(self.scenario, max_users=max_users, action=action)
        self.observation_space = self.adapter.observation_space
        self.action_space = self.adapter.action_space
        self.price_per_mhz, self._processes = price_per_mhz, tuple(processes)
        self.frame = _NOBODY
        """The frame that awaits an action, in SI units."""
        self._ended = True
        self._simulation: Simulation | None = None
        self._period = self.scenario.control_period_frames

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        seed = int(self.np_random.integers(2**62)) if seed is None else seed
        self._simulation = Simulation(self.scenario, self.adapter, seed, processes=self._processes)
        self._ended, self._totals = False, np.zeros(4)
        self.frame = self._next_decision(self._simulation) or _NOBODY
        return self.adapter.observe(self.frame), {"seed": seed, "frame": self.frame.index}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._ended or self._simulation is None:
            raise gymnasium.error.ResetNeeded("There is no episode under way; call reset()")
        simulation, last = self._simulation, self.frame
        answers = [self.adapter.act(last, action)] if len(last.gain) else []
        self._ended = True  # and so it stays, if the engine raises
        for answer in answers:
            simulation.apply(answer)
        self.frame = self._next_decision(simulation) or last  # which stands in where none follows
        observation, self._ended = self.adapter.observe(self.frame), self.frame is last

        before, self._totals = self._totals, np.array(_REPORTED(simulation.totals))
        delivered, late, corrupted, hz_frames = (self._totals - before).tolist()
        info = {
            "frame": self.frame.index,
            "delivered": int(delivered),
            "late": int(late),
            "corrupted": int(corrupted),
            "bandwidth_mhz": hz_frames / 1e6,
        }
        reward = 0.0 - late - corrupted - self.price_per_mhz * hz_frames / 1e6
        return observation, reward, False, self._ended, info

    @property
    def run(self) -> Run:
        """The episode that has just ended, as `simulate` would have returned it."""
        if self._simulation is None or self._simulation.frame < self.scenario.frames:
            raise InputError("The run is there once an episode has been stepped to its end")
        return self._simulation.finish()

    def _next_decision(self, simulation: Simulation) -> Frame | None:
        """Pass over the frames in which `control.period_ms` asks for no answer."""
        while (frame := simulation.observe()) and frame.index % self._period:
            simulation.advance(1)
        return frame


gymnasium.register("urllcsim/Cell-v0", f"{__name__}:CellEnv")
