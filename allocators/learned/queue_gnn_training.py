"""How `queue-gnn` is trained: by evolution strategies, on losses counted in the engine itself.

A schedule has no gradient. But two runs under one seed meet the same packets and fading, so the
losses of two perturbed copies of the network differ by the perturbation alone.
"""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from urllcsim.scenarios import InputError, Scenario, load_scenario, place_users
from urllcsim.simulator import Scheduler, Simulation
from urllcsim.simulator.mac.policy import Policy

from ..schedulers import Edf
from .descent import Curves, descend
from .queue_gnn_network import QueueNetwork
from .trainable import Trainable

_SIGMA = 0.07  # the standard deviation of a weight's perturbation
_LOSSES_A_TRIAL = 200  # under edf
_LEAST_TRAINING_LOSS = 1e-4
_SPARSEST_PACKETS_PER_FRAME = 0.2  # sparser traffic gets fewer packets, not a longer training
_BAND_HALVINGS = 10  # with many users, 1% of the band is a factor of three in loss
_LOST = "late", "corrupted"
_TRAINING_SEEDS = 2**62, 2**63  # far from any that is typed, so no run is a training run


def evolve(allocator: Trainable, network: QueueNetwork, device: torch.device) -> Curves:
    """Train in place, on placements of `allocator.users` standing users alone.

    It lowers the root mean square of the users' late shares. Their mean would be lowered by
    giving up the cell edge, whose packets take the most band. Corrupted packets are left out:
    the credit holds them within the scenario's target, where they are too few to count.
    """
    plan, loss = allocator.recipe.training, allocator.training_loss
    if device.type != "cpu":
        raise InputError(f"{allocator.title} trains in the simulator; leave the device at cpu")
    if loss < _LEAST_TRAINING_LOSS or allocator.users < 2:
        raise InputError(
            f"{allocator.title} learns from counted losses and from users who compete: it needs "
            f"a design_loss of at least {_LEAST_TRAINING_LOSS:g} and at least 2 users"
        )
    # Not the plain seed, with which a run places its users, nor the key of `unseen_rng`.
    rng = np.random.default_rng(np.random.SeedSequence(allocator.seed, spawn_key=(2,)))
    packets = _LOSSES_A_TRIAL / loss
    perturbed = copy.deepcopy(network)
    placements: dict[int, Ordered] = {}

    def trial(placement: int, weights: Tensor, seed: int) -> np.ndarray:
        if placement not in placements:
            standing = placed(allocator.link.scenario, allocator.users, rng)
            scenario = tightened(standing, loss, 5 * packets, seed)
            placements[placement] = Ordered(scenario, perturbed.policy)
        vector_to_parameters(weights, perturbed.parameters())
        return user_losses(placements[placement], packets, seed, ("late",))

    def losses(rows: Tensor) -> dict[str, Tensor]:
        weights = parameters_to_vector(network.parameters())
        directions = torch.randn(len(rows), len(weights))
        seeds = rng.integers(*_TRAINING_SEEDS, len(rows))
        counted = [
            [trial(row, weights.detach() + step * direction, seed) for step in (_SIGMA, -_SIGMA)]
            for row, direction, seed in zip(rows.tolist(), directions, seeds, strict=True)
        ]
        lost = torch.tensor(np.array(counted), dtype=torch.float32)
        cost = lost.square().mean(-1).sqrt()
        worse = (cost[:, 0] - cost[:, 1]) / (cost.sum(-1) + 0.1 * loss)
        # A surrogate loss: its value is the measured cost, and its gradient is the estimate.
        slope = (weights - weights.detach()) @ (worse @ directions) / (len(rows) * _SIGMA)
        return {"loss": cost.mean() + slope, "packet_loss": lost.mean()}

    return descend(f"Training {allocator.title}", plan, losses, network.parameters())


class Ordered(Edf):
    """A network's policy in another band or placement, with no weights to look for."""

    def __init__(self, scenario: Scenario, policy: Callable[[], Policy]) -> None:
        super().__init__(scenario)
        self._policy = policy

    def policy(self) -> Policy:
        return self._policy()


def placed(scenario: Scenario, users: int, rng: np.random.Generator) -> Scenario:
    """The scenario's physics, with this many users standing at random and a prompt allocator."""
    distances_m = np.hypot(*place_users(scenario, rng, users)).clip(max=scenario.cell.radius_m)
    keys: dict[str, Any] = scenario.model_dump(exclude={"control", "record", "users"})
    keys["cell"] |= {"bandwidth_mhz": None, "resource_block_khz": None}
    return Scenario.model_validate(keys | {"users": {"distances_m": distances_m.tolist()}})


def tightened(scenario: Scenario, loss: float, packets: float, seed: int) -> Scenario:
    """The scenario in the band where `edf` loses this share of about so many packets."""

    def in_band(log_mhz: float) -> Scenario:
        return load_scenario(scenario, {"cell.bandwidth_mhz": float(f"{math.exp(log_mhz):.4g}")})

    edf = Edf(scenario)
    first = Simulation(scenario, edf, seed).observe()
    assert first is not None
    high = math.log(1.2 * edf.band_hz(first.gain) / 1e6)
    low = high - math.log(8)
    for _ in range(_BAND_HALVINGS):
        middle = (low + high) / 2
        too_narrow = user_losses(Edf(in_band(middle)), packets, seed).mean() > loss
        low, high = (middle, high) if too_narrow else (low, middle)
    return in_band((low + high) / 2)


def user_losses(
    scheduler: Scheduler, packets: float, seed: int, fates: tuple[str, ...] = _LOST
) -> np.ndarray:
    """Each standing user's loss over about so many packets in all, without a run's tables."""
    scenario = scheduler.scenario
    users = scenario.users.count or len(scenario.users.given_points_m)
    per_frame = max(users * scheduler.link.arrivals.packets_per_frame, _SPARSEST_PACKETS_PER_FRAME)
    endless = scenario.model_copy(update={"duration_s": 1e9})  # so that no bin cuts the span
    simulation = Simulation(endless, scheduler, seed)
    simulation.advance(math.ceil(packets / per_frame))
    tallies = simulation.tallies
    ended = sum(tallies[fate] for fate in ("delivered", *_LOST))
    return sum(tallies[fate] for fate in fates) / np.maximum(ended, 1)
