"""The columns that every stored table has had since format 1, and the check for them."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from urllcsim.scenarios import InputError

from ..statistics.estimated import LATE, LATER, LOSS
from ..statistics.verdicts import VERDICTS

_COUNTS = """user_frames generated delivered late corrupted abandoned pending loss_counted
    loss_exact availability_exact availability_formula unserved_share bandwidth_mean_mhz"""
_JUDGED = f"{_COUNTS} loss_low loss_high dispersion verdict decided_after_s"
_POOLED = f"""{_JUDGED} availability_counted_low availability_counted_high
    users_seen users_met users_missed users_undecided"""
_PEAKS = "users_peak bandwidth_peak_mhz"
_SWEPT = f"""{_POOLED} point allocator max_loss repeats trainings duration_s
    availability_exact_low availability_exact_high loss_exact_low loss_exact_high
    availability_counted_floor availability_counted_ceiling
    bandwidth_mean_mhz_low bandwidth_mean_mhz_high"""

OF_SUMMARY = f"name {_POOLED} {_PEAKS}"
OF_RESULT = {
    "users": f"""allocator user name class join_s leave_s distance_mean_m {_JUDGED}
        first_x_m first_y_m last_x_m last_y_m peak_x_m peak_y_m""",
    "classes": f"allocator class max_loss {_POOLED}",
    "trace": f"allocator start_s end_s users_mean {_PEAKS} {_COUNTS}",
    "batches": "allocator class start_s lost judged",
    "latency": "allocator class latency_frames latency_ms packets",
    "losses": "allocator user entered_frame lost_frame cause",
}
OF_SWEEP = {
    "table": f"""{_SWEPT} {_PEAKS} alpha notes error
        bandwidth_run_peak_mhz bandwidth_run_peak_mhz_low bandwidth_run_peak_mhz_high""",
    "classes": f"{_SWEPT} class",
    "runs": f"point allocator seed class expected_packets wall_s {_POOLED} {_PEAKS}",
}


def read_tables(
    folder: Path, columns: Mapping[str, str], allocators: Collection[str]
) -> dict[str, Any]:
    tables = {name: pd.read_parquet(folder / f"{name}.parquet") for name in columns}
    for name, table in tables.items():
        if len(table.columns) or columns[name] is not OF_SWEEP["classes"]:  # empty without classes
            check_table(table, columns[name], allocators, folder / f"{name}.parquet")
    return tables


def check_table(table: pd.DataFrame, columns: str, allocators: Collection[str], file: Path) -> None:
    """Refuse a table that something else has written in the place of ours, and complete ours."""
    if missing := [column for column in columns.split() if column not in table]:
        raise InputError(f"{file} is not as urllcsim wrote it: it has no column {missing[0]}")
    _add_later_columns(table)
    if "allocator" in table and (unknown := set(table["allocator"].unique()) - set(allocators)):
        raise InputError(f"{file} is from another run: this one had no {min(unknown)}")


def _add_later_columns(table: pd.DataFrame) -> None:
    """An older table lacks the measures that came later, and its best verdicts are counted."""
    later: dict[str, Any] = dict.fromkeys(LATER * ("latency_ms" in table), np.nan)
    for end in "", "_low", "_high":
        if f"availability_exact{end}" in table:
            later |= dict.fromkeys([*LOSS, f"availability_estimated{end}"], np.nan)
        if f"availability_exact{end}" in table and "verdict" in table:
            later[f"best_availability{end}"] = table[f"availability_exact{end}"]
    if "verdict" in table:
        later |= dict.fromkeys(LATE, np.nan)
        later |= {"best_measure": "counted", "best_verdict": table["verdict"]}
    if "users_seen" in table:
        later |= dict.fromkeys(("load", "blocks", "bler_first"), np.nan)
        later |= {f"best_users_{kind}": table[f"users_{kind}"] for kind in VERDICTS}
    for column, values in later.items():
        if column not in table:
            table[column] = values
