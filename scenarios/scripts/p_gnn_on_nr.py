"""Does P-GNN, trained at K = 10, serve K = 1 to 200 on the NR link? And what does that link cost?

    python scenarios/scripts/p_gnn_on_nr.py [K]...

It prints a Markdown table: `road` in 100 MHz, with users who stand, over several placements.
"""

import sys

import pandas as pd

from urllcsim.analysis import compare
from urllcsim.scenarios import load_scenario
from urllcsim.simulator import Estimate

SEEDS = range(1, 6)
KEYS = {"cell.bandwidth_mhz": 100, "duration_s": 10}
ESTIMATE = Estimate(spare=4e8)
HEADINGS = (
    "K",
    "ideal `optimum`, MHz",
    "NR `optimum`, MHz",
    "times more",
    "availability",
    "NR `p-gnn`, MHz",
    "availability",
    "loss, estimated",
    "loss, counted",
)


def mean_summary(preset: str, users: int, allocators: list[str]) -> pd.DataFrame:
    """By allocator, over the placements."""
    scenario = load_scenario(preset, KEYS | {"users.count": users})
    runs = [compare(scenario, allocators, seed=seed, estimate=ESTIMATE).summary for seed in SEEDS]
    return pd.concat(runs).groupby("name").mean(numeric_only=True)


def row(users: int) -> list[str]:
    ideal_mhz = mean_summary("road", users, ["optimum"])["bandwidth_mean_mhz"].item()
    on_nr = mean_summary("nr-road", users, ["optimum", "p-gnn"])
    optimum, p_gnn = on_nr.loc["optimum"], on_nr.loc["p-gnn"]
    return [
        str(users),
        f"{ideal_mhz:.3g}",
        f"{optimum.bandwidth_mean_mhz:.3g}",
        f"{optimum.bandwidth_mean_mhz / ideal_mhz:.2f}",
        f"{optimum.availability_estimated:.3f}",
        f"{p_gnn.bandwidth_mean_mhz:.3g}",
        f"{p_gnn.availability_estimated:.3f}",
        f"{p_gnn.loss_estimated:.1e}",
        f"{p_gnn.loss_counted:.1e}",
    ]


if __name__ == "__main__":
    print("|", " | ".join(HEADINGS), "|\n" + "|---" * len(HEADINGS) + "|")
    for users in map(int, sys.argv[1:] or (1, 10, 50, 100, 150, 200)):
        print("|", " | ".join(row(users)), "|", flush=True)
