"""Algorithm 1: the primal-dual training that every learned gain allocator goes through."""

from dataclasses import replace
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from urllcsim.scenarios import InputError
from urllcsim.simulator import Link

from .bandwidth_fnn import BandwidthFnn
from .constraint import QosConstraint
from .descent import Curves, descend
from .layers import GainFeature, Gnn
from .recipes import Descent, Recipe

_SHORTFALL_CLIP = 0.05  # a larger shortfall gives no larger gradient
_LOGIT_RANGE = -2.0, 8.0  # of a multiplier before its softplus


class Learner(Protocol):
    """What the training reads of a `LearnedAllocator`."""

    recipe: Recipe
    seed: int
    users: int
    feasible_by_design: bool

    @property
    def training_link(self) -> Link: ...
    def training_gains(self, rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray: ...


def fit(allocator: Learner, network: nn.Module, device: torch.device) -> Curves:
    """Train in place, on placements of `allocator.users` users alone, and without labels.

    The network descends the Lagrangian of problem (16) while a GNN that gives each user's
    multiplier ascends it. A module that sets `self.penalty` to a tensor in its forward pass has
    that added to the loss.
    """
    recipe, link, users = allocator.recipe, allocator.training_link, allocator.users
    plan, gains, fading = training_set(allocator)
    gains, fading = gains.to(device), fading.to(device)
    constraint, dual = QosConstraint(link).to(device), new_multiplier(allocator).to(device)
    network.to(device).train()
    equal_power_w = link.scenario.cell.max_power_w / users
    parts = list(network.modules())
    neighbour_weights = [part.last.neighbours.weight for part in parts if isinstance(part, Gnn)]

    def losses(rows: Tensor) -> dict[str, Tensor]:
        gain = gains[rows]
        bandwidth_hz, power_w = checked_output(network, gain)
        total_mhz = bandwidth_hz.sum(-1) / 1e6
        # With the logarithm, and a mean over users below, one learning rate suits any scenario.
        loss = total_mhz.log().mean() if recipe.scaled else total_mhz.mean()
        for part in parts:
            if "penalty" in vars(part):
                loss = loss + vars(part).pop("penalty")
        if allocator.feasible_by_design:
            return {"loss": loss, "bandwidth_mhz": total_mhz.detach().mean()}
        if recipe.sampled_fading:
            shortfall = constraint.sampled(gain, fading[rows], bandwidth_hz, power_w)
        else:
            shortfall = constraint(gain, bandwidth_hz, power_w)
        if recipe.thin_power_margin:
            deficit = torch.log(equal_power_w / power_w.clamp(1e-6 * equal_power_w, equal_power_w))
            shortfall = shortfall + recipe.thin_power_margin * deficit
        logit = dual(gain)
        multiplier = functional.softplus(logit)
        term = _constraint_term(logit, shortfall) if recipe.scaled else multiplier * shortfall
        if recipe.shortfall_penalty:
            squared = 2 * functional.huber_loss(shortfall, 0 * gain, "none", delta=_SHORTFALL_CLIP)
            term = term + recipe.shortfall_penalty * squared
        loss = loss + term.mean() * (1 if recipe.scaled else users)
        if recipe.neighbour_penalty and neighbour_weights:
            loss = loss + recipe.neighbour_penalty * torch.cat(neighbour_weights, 1).square().sum()
        return {
            "loss": loss,
            "bandwidth_mhz": total_mhz.detach().mean(),
            "shortfall": shortfall.detach().mean(),
            "multiplier": multiplier.detach().mean(),
        }

    title = type(allocator).__name__
    learnable = [weight for weight in network.parameters() if weight.requires_grad]
    if not learnable:
        raise InputError(f"The network of {title} has no parameters to train")
    curves = descend(f"Training {title}", plan, losses, learnable, dual.parameters())
    network.cpu()
    return curves


def training_set(allocator: Learner) -> tuple[Descent, Tensor, Tensor]:
    """The steps to take at this K, and the gains and any sampled fading, each (samples, K)."""
    recipe, users, plan = allocator.recipe, allocator.users, allocator.recipe.training
    if recipe.sampled_fading and allocator.training_link.scenario.nr:
        raise InputError(
            f"The recipe {recipe.name} trains on the ideal link's rate formula, which does not "
            "hold on the NR link; use the recipe fast, which trains on the link's curve"
        )
    if recipe.batch_users:
        share = min(1, recipe.batch_users / (plan.batch * users))
        batch = max(4, round(share * plan.batch))
        plan = replace(plan, batch=batch, samples=min(plan.samples, batch * plan.steps))
    rng, fading = np.random.default_rng(allocator.seed), np.empty(0)
    gains = allocator.training_gains(rng, (plan.samples, users))
    if recipe.sampled_fading:
        values, chances = allocator.training_link.fading.quadrature(4096)
        fading = rng.choice(values, gains.shape, p=chances)
    return plan, torch.tensor(gains).float(), torch.tensor(fading).float()


def new_multiplier(allocator: Learner) -> nn.Sequential:
    """From the gains to each user's Lagrange multiplier, before its softplus."""
    recipe, gnn = allocator.recipe, Gnn()
    if recipe.initial_deviation:
        gnn.start_small(recipe.initial_deviation)
    return nn.Sequential(GainFeature(allocator.training_link.scenario, recipe.scaled), gnn)


def _constraint_term(logit: Tensor, shortfall: Tensor) -> Tensor:
    """softplus(logit) x shortfall, with another gradient for the logit: the clipped shortfall.

    A network may start with ten times too much bandwidth. The true gradient would then drive the
    logit to where the softplus is flat, and vanish there. Outside its range the logit also decays.
    """
    fixed, clip = logit.detach(), _SHORTFALL_CLIP
    gradient = shortfall.detach().clamp(-clip, clip) + clip * (fixed.clamp(*_LOGIT_RANGE) - fixed)
    return functional.softplus(fixed) * shortfall + (logit - fixed) * gradient


def pretrain(network: nn.Module) -> None:
    """Fit every bandwidth FNN inside the network."""
    for part in list(network.modules()):
        if isinstance(part, BandwidthFnn):
            part.pretrain()


def checked_output(network: nn.Module, gain: Tensor) -> tuple[Tensor, Tensor]:
    output = network(gain)
    is_pair = isinstance(output, tuple | list) and len(output) == 2
    if not (is_pair and all(getattr(part, "shape", None) == gain.shape for part in output)):
        raise InputError(
            f"{type(network).__name__} must return (bandwidth_hz, power_w), two tensors of the "
            f"gains' shape, here {tuple(gain.shape)}"
        )
    return output[0], output[1]


def find_device(name: str) -> torch.device:
    try:
        torch.ones(1, device=name).add(1).cpu()
        return torch.device(name)
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"torch cannot train on {name!r} here; use cpu. ({reason})") from None
