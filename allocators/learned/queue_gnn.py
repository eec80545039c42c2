"""A scheduler that has learned its order, each block's target BLER, and what to hold back."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from urllcsim.scenarios import InputError
from urllcsim.simulator.mac.policy import Policy

from ..schedulers import Edf
from .recipes import Descent, Recipe
from .trainable import Trainable

if TYPE_CHECKING:
    from .queue_gnn_network import QueueNetwork

_EVOLUTION = Recipe(
    "fast",
    training=Descent(samples=32, batch=16, steps=600, rate=0.04),  # a sample is a placement
    pretraining=Descent(samples=0, batch=0, steps=0, rate=0.0),
    pretraining_users=0,
)


class QueueGnn(Trainable, Edf):
    """A mean-GNN over backlog, slack and channel schedules blocks: trained at K = 10, for any K.

    Its band is that of `edf`. It is trained in a narrower one, where losses are many enough to
    learn from: the one in which `edf` loses `design_loss`, or else one packet in a hundred.
    """

    module: "QueueNetwork | None"

    def physics(self) -> dict[str, Any]:
        if self.scenario.nr:
            raise InputError(
                f"{self.title} sizes blocks and spends their errors by the ideal link's rate "
                "formula, with no MCS or HARQ, so it cannot run or train on the NR link; use edf, "
                "or a Scheduler with a target_bler of your own"
            )
        return super().physics()

    def network(self) -> "QueueNetwork":
        from .queue_gnn_network import QueueNetwork

        return QueueNetwork(self.link)

    def trainer(self) -> Callable[..., dict[str, list[float]]]:
        from .queue_gnn_training import evolve

        return evolve

    @property
    def training_loss(self) -> float:
        return self.design_loss or 0.01

    def adapt(self, recipe: Recipe) -> Recipe:
        if recipe.name != "fast":
            raise InputError(f"{self.title} has no recipe {recipe.name}; use fast")
        return _EVOLUTION

    def policy(self) -> Policy:
        self.prepare()
        assert self.module is not None
        return self.module.policy()
