"""`urllcsim capacity`."""

from json import dumps
from typing import Annotated, Any

from typer import Option

from . import options
from .tables import print_problems, print_tables


def capacity(
    scenario: options.ScenarioName,
    band_mhz: Annotated[
        float | None,
        Option(
            help="The band, or else cell.bandwidth_mhz. With neither, the least one is found; "
            "but an NR scenario always has one."
        ),
    ] = None,
    availability: Annotated[float, Option(help="The share of users to be served.")] = 0.99,
    allocator: options.Allocators = None,
    settings: options.Settings = None,
    repeats: Annotated[
        int | None,
        Option(min=1, help="Placements at each K. By default, enough for --availability."),
    ] = None,
    each_user: Annotated[
        bool,
        Option("--each-user", help="Where losses are counted, judge each user: K times slower."),
    ] = False,
    precision: options.Precision = None,
    estimate_budget: options.EstimateBudget = None,
    no_estimate: options.NoEstimate = False,
    seed: options.Seed = 1,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    json: options.Json = False,
) -> None:
    """Find the most users that each allocator serves in a band, or the least band for them."""
    from urllcsim import analysis
    from urllcsim.analysis.reports.tables import capacity_table, notes_of
    from urllcsim.analysis.results.result import plain_rows
    from urllcsim.analysis.studies.capacity_search import Stopped
    from urllcsim.scenarios import parse_settings

    band = [] if band_mhz is None else [f"cell.bandwidth_mhz={band_mhz}"]
    cell = options.scenario_from(scenario, [*(settings or []), *band])

    def show(found: Any) -> None:
        if json:
            print(dumps(plain_rows(found), indent=1))
        else:
            print_tables([capacity_table(found, cell, availability)])
        failures = [f"{row.allocator}: {row.error}" for row in found.itertuples() if row.error]
        print_problems(notes_of(found), failures)

    try:
        found = analysis.capacity(
            scenario,
            band_mhz,
            availability,
            allocator or None,
            repeats=repeats,
            seed=seed,
            each_user=each_user,
            estimate=options.estimate_from(precision, estimate_budget, no_estimate),
            overrides=parse_settings(settings or []),
            workers=workers,
            scheduler=scheduler,
        )
    except Stopped as stopped:
        show(stopped.found)
        raise
    show(found)
