"""Files of format 1, which every later version must open. Never make them anew."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from urllcsim.allocators import load_allocator
from urllcsim.analysis import load_result, load_sweep
from urllcsim.analysis.reports.tables import tables_of
from urllcsim.scenarios import InputError, load_scenario

FOLDER = Path(__file__).with_name("format-1")


def test_a_result():
    result = load_result(FOLDER / "result")
    assert (result.scenario.users.count, list(result.allocators)) == (3, ["optimum", "edf"])
    assert result.summary["delivered"].tolist() == [2986, 2996]
    assert result.users["delivered"].sum() == result.latency["packets"].sum() == 5982
    assert len(result.losses) == 10
    assert tables_of(result)[0].rows[0][:2] == ["optimum", "0.3334"]
    assert result.plot().axes
    assert result.summary[["load", "bler_first"]].isna().all(axis=None)


def test_a_sweep():
    swept = load_sweep(FOLDER / "sweep")
    assert swept.points == [{"users.count": 1}, {"users.count": 2}]
    assert swept.table["delivered"].tolist() == [2047, 2054, 4042, 4051]
    assert swept.differences()["bandwidth_mean_percent"][1] == pytest.approx(-63.46, abs=0.01)
    assert len(tables_of(swept)[0].rows) == 4


def test_weights():
    network = load_allocator("m-gnn", load_scenario("road"), weights=FOLDER / "m-gnn.safetensors")
    allocation = network.allocate(np.array([1e-10, 1e-12]))
    assert allocation.bandwidth_hz == pytest.approx([146597, 213424], rel=1e-4)
    assert allocation.power_w == pytest.approx([6.9748, 12.9778], rel=1e-4)


def test_a_table_of_losses_that_was_cut_is_marked_on_opening(tmp_path):
    folder = shutil.copytree(FOLDER / "result", tmp_path / "result")
    pd.read_parquet(folder / "losses.parquet")[:4].to_parquet(folder / "losses.parquet")
    result = load_result(folder)
    assert "is cut: it has 4 of the 10 lost" in result.allocators["optimum"]["notes"][-1]
    assert result.losses["cut"].all()


@pytest.mark.parametrize("table", ["table", "classes", "runs"])
def test_a_table_of_a_sweep_that_something_else_wrote_is_named(tmp_path, table):
    folder = shutil.copytree(FOLDER / "sweep", tmp_path / "sweep")
    pd.DataFrame({"age": [30]}).to_parquet(folder / f"{table}.parquet")
    with pytest.raises(InputError, match=rf"{table}.parquet is not as urllcsim wrote it"):
        load_sweep(folder)
