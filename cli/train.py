"""`urllcsim train`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from urllcsim.analysis.results.notation import share

from . import options
from .tables import print_table, say


def train(
    allocator: options.AllocatorName,
    scenario: options.ScenarioName = "road",
    settings: options.Settings = None,
    seed: Annotated[
        int | None, Option(min=0, help="The same seed gives the same weights. By default, 1.")
    ] = None,
    recipe: Annotated[
        str | None, Option(metavar="NAME", help="fast (the default), fast-unsupervised or paper.")
    ] = None,
    users: Annotated[
        int | None, Option(min=1, help="The training K. By default, the allocator's own.")
    ] = None,
    design_loss: Annotated[
        float | None, Option(help="The loss to train for. By default, a share of the scenario's.")
    ] = None,
    device: Annotated[
        str | None, Option(metavar="NAME", help="A torch device, such as cuda. By default, cpu.")
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="A new .safetensors file. The weights are cached in any case."),
    ] = None,
) -> None:
    """Train a network, then hold it against the optimum, or edf, on fresh placements of each K."""
    loaded = options.scenario_from(scenario, settings)

    from urllcsim.allocators import AllocatorSpec, learned
    from urllcsim.allocators.learned.checkpoints import check_free, save_new
    from urllcsim.allocators.learned.queue_gnn import QueueGnn
    from urllcsim.base.errors import blaming

    spec = AllocatorSpec.parse(allocator)
    untrained = learned.as_learned(spec.build(loaded))
    if out:
        check_free(out)
    with blaming(f"The allocator {spec} cannot be trained"):
        trained = learned.train(
            untrained, users, recipe, seed, design_loss=design_loss, device=device
        )
        if out:
            save_new(out, trained.get_weights())
        judge = _beside_edf if isinstance(trained, QueueGnn) else _beside_the_optimum
        header, rows = judge(trained)

    title = f"{spec.label} on {loaded.name}: {trained.record} ({loaded.link_name})"
    print_table(title, header, rows, text_columns=0)
    if out:
        say(f"Weights: {out}")
    elif trained.record and trained.record.device != "cpu":
        print(f"To run these weights, give the allocator trained_on={trained.record.device!r}.")


def _beside_the_optimum(trained: Any) -> tuple[Sequence[str], Iterable[Sequence[Any]]]:
    from urllcsim.allocators.learned.assessment import assess

    rows = (
        [
            int(row["users"]),
            share(row["availability_formula"]),
            share(row.get("availability_exact", float("nan"))),
            row["bandwidth_mhz"],
            row["optimum_mhz"],
            f"{row['above_optimum_percent']:+z.3f}%",
        ]
        for row in assess(trained).to_dict("records")
    )
    header = "K", "available\nformula", "\nexact", "MHz", "optimum\nMHz", "above\nit"
    return header, rows


def _beside_edf(trained: Any) -> tuple[Sequence[str], Iterable[Sequence[Any]]]:
    from urllcsim.allocators.learned.queue_gnn_assessment import against_edf

    header = "K", "MHz", "loss\nedf", "\nits own", "worst user\nedf", "\nits own"
    return header, against_edf(trained).itertuples(index=False)
