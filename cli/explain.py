"""`urllcsim explain`."""

import re
from pathlib import Path
from typing import Annotated

from typer import Option

from . import options
from .tables import print_tables, say


def explain(
    folder: options.StoredResult,
    allocator: Annotated[
        str, Option("--allocator", "-a", metavar="ALLOCATOR", help="Named as it was run.")
    ],
    user: Annotated[
        int | None, Option(metavar="ID", help="By default, the user of the loss that is shown.")
    ] = None,
    at: Annotated[
        float | None, Option(metavar="SECONDS", help="By default, the time of the first loss.")
    ] = None,
    frames: Annotated[
        int | None, Option(help="Frames to show. By default, a little over two deadlines.")
    ] = None,
    label: Annotated[
        str | None,
        Option(metavar="NAME", help="The allocator's name in the result, if it differs."),
    ] = None,
    branch: Annotated[
        bool, Option("--branch", help="Show a late packet that only the estimated measure met.")
    ] = False,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A PNG, PDF or SVG file. By default, in DIR.")
    ] = None,
) -> None:
    """Replay a stored run, and show what happened to one user, frame by frame."""
    from urllcsim.analysis.explain import explain
    from urllcsim.analysis.reports.explain_tables import frames_table, transmissions_table
    from urllcsim.analysis.storage import stored_folder

    found = explain(folder, allocator, user, at, frames=frames, label=label, branch=branch)
    print_tables([frames_table(found.table, found.scenario, found.title)])
    if len(found.transmissions):
        print_tables([transmissions_table(found.transmissions)])
    say("\n".join(found.reasons()) or "The user lost no packet in these frames.")

    name = re.sub(r"[^\w-]+", "-", found.allocator)[:80].strip("-")
    out = out or stored_folder(folder) / f"explain-{name}-user{found.user}-frame{found.frame}.png"
    found.plot(out)
    say(f"Picture: {out}")
