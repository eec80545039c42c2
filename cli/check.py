"""`urllcsim check`."""

from typer import Exit

from . import options
from .tables import print_table


def check(
    allocator: options.AllocatorName,
    scenario: options.ScenarioName = "road",
    settings: options.Settings = None,
) -> None:
    """Try an allocator on the cases that break allocators. Exits 1 if it fails any."""
    loaded = options.scenario_from(scenario, settings)

    from urllcsim.allocators.checks import run_checks

    findings = list(run_checks(allocator, loaded))
    failed = sum(finding.outcome == "failed" for finding in findings)
    title = f"{allocator} on {loaded.name} ({loaded.link_name})"
    print_table(title, ["check", "outcome", ""], findings, text_columns=3)
    print(f"{failed} of {len(findings)} checks failed." if failed else "No check failed.")
    if failed:
        raise Exit(1)
