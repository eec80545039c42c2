"""An allocator made with the iterative module of IterGNN."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from urllcsim.scenarios import InputError, Scenario
from urllcsim.simulator import Allocation

from ..admission import admitted, block_errors, least_power_w
from .allocator import LearnedAllocator
from .physics import without
from .recipes import Recipe

if TYPE_CHECKING:
    from torch import nn

_LOADS = 1 / 30, 300  # with `shift`, gains are scaled to imitate these multiples of K


class IterGnn(LearnedAllocator):
    """Learns to search for the price of power, and is nearly optimal at any K.

    Bandwidth is read off the link's curve at the power given, so the budget and the target hold
    whatever the weights, and there is no margin. With `iterate=False` a one-shot mean-GNN shares
    the power. With `shift=False` training does not scale the gains to imitate other loads.
    """

    margin = 1.0
    feasible_by_design = True

    def __init__(
        self, scenario: Scenario, iterate: bool = True, shift: bool = True, **settings: Any
    ) -> None:
        if not (isinstance(iterate, bool) and isinstance(shift, bool)):
            raise InputError("iterate and shift should each be True or False")
        self.iterate, self.shift = iterate, shift
        super().__init__(scenario, **settings)

    def network(self) -> "nn.Module":
        from .price_search import OneShot, PowerPolicy, PriceSearch

        return PowerPolicy(self.training_link, PriceSearch() if self.iterate else OneShot())

    def adapt(self, recipe: Recipe) -> Recipe:
        if recipe.name == "paper":
            return recipe
        return replace(recipe, training=replace(recipe.training, steps=1000, rate=0.02))

    def training_gains(self, rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        gains = super().training_gains(rng, shape)
        lightest, heaviest = np.log(_LOADS)
        return gains / np.exp(self.shift * rng.uniform(lightest, heaviest, (shape[0], 1)))

    def physics(self) -> dict[str, Any]:
        """The network sees neither the power budget nor the roads, so its weights fit any."""
        return without(super().physics(), "cell.max_power_dbm", "users.roads_m", "users.placement")

    def serves(self, design_loss: float) -> bool:
        """Any weights serve, since the design loss comes in through the curve alone."""
        return True

    def allocate(self, gain: np.ndarray) -> Allocation:
        link, budget_w = self.training_link, self.scenario.cell.max_power_w
        sizes_as_optimum = link.design_loss == self.link.design_loss
        if sizes_as_optimum:
            link = self.link.economical
        served = admitted(link, gain)
        if sizes_as_optimum and not served.all():
            link = link.exactly_sized
            served = admitted(link, gain)
        bandwidth_hz, power_w = np.zeros((2, len(gain)))
        if served.any():
            gain = gain[served]
            given_w, least_w = super().allocate(gain).power_w, least_power_w(link, gain)
            if (given_w < least_w).any():  # power is scarce: give each its least, share the rest
                extra_w = np.maximum(given_w - least_w, 1e-12 * budget_w)
                given_w = least_w + extra_w * (budget_w - least_w.sum()) / extra_w.sum()
            bandwidth_hz[served], power_w[served] = link.bandwidth_hz(gain, given_w), given_w
        errors = None if link is self.training_link else block_errors([link], self.links, 0)
        return Allocation(bandwidth_hz, power_w, errors)
