"""Runs, sweeps and the search for capacity, on the NR link."""

import json

import numpy as np
import pytest

from urllcsim.analysis import capacity, compare, load_result, load_sweep, repeat, sweep
from urllcsim.analysis.reports.latex import to_latex
from urllcsim.analysis.reports.tables import capacity_table, tables_of
from urllcsim.analysis.studies.comparison import default_allocators
from urllcsim.scenarios import InputError, load_scenario
from urllcsim.simulator import Allocation, GainAllocator

QUICK = {"estimate": False, "workers": 1}
# Without fading, a packet of 256 bits takes 4 PRBs at 4.5 bits an element, and 4 for control.
STILL = {"channel.fading": "none", "channel.shadowing_db": 0, "duration_s": 0.1}
TDD = {"nr.tdd": "DDDSU", "qos.deadline_ms": 2}


class TwoPrbs(GainAllocator):
    def allocate(self, gain):
        return Allocation(np.full(len(gain), 720e3), np.arange(len(gain)) * 0.01)


def test_the_default_allocators():
    assert default_allocators(load_scenario("nr-road")) == ("edf", "proportional-fair", "optimum")


@pytest.mark.parametrize(("keys", "downlink"), [({}, 1), (TDD, 26 / 35)])
def test_the_load_is_of_the_downlink_ttis(keys, downlink):
    scenario = load_scenario("nr-factory", STILL | keys | {"users.count": 10})
    result = compare(scenario, ["edf", TwoPrbs(scenario)], **QUICK)
    edf, reserved = result.to_dict()["allocators"]
    assert edf["load"] == pytest.approx(10 * 8 / (28 * downlink * 106), rel=0.02)
    assert reserved["load"] == pytest.approx(10 * 2 / 106)
    assert reserved["bandwidth_mean_mhz"] == pytest.approx(10 * 0.72 * downlink)
    assert reserved["unserved_share"] == pytest.approx(0.1)
    assert reserved["availability_formula"] is reserved["loss_exact"] is None
    assert not any("exact" in note for note in reserved["notes"])


def test_a_run_says_when_control_alone_would_fill_the_carrier():
    keys = {"users.distances_m": [240], "cell.max_power_dbm": 10, "duration_s": 0.05}
    keys |= {"traffic.rate_per_s": 200}
    for control in True, False:
        result = compare(load_scenario("nr-road", keys | {"nr.control": control}), ["edf"], **QUICK)
        (row,) = result.to_dict()["allocators"]
        assert (
            (row["loss_counted"] > 0.5)
            == any("control" in note for note in row["notes"])
            == control
        )


def test_the_first_bler_is_the_loss_where_each_packet_is_one_block_sent_once(tmp_path):
    keys = {"nr.max_transmissions": 1, "nr.target_bler": 0.1, "cell.max_power_dbm": -5}
    scenario = load_scenario("nr-factory", keys | {"users.count": 4, "duration_s": 0.5})
    result = compare(scenario, ["edf"], **QUICK)
    row = result.summary.iloc[0]
    assert row["bler_first"] == pytest.approx(row["corrupted"] / row["blocks"]) != 0

    stored = load_result(folder := result.save(tmp_path / "stored"))
    assert stored.to_json() == result.to_json() and repeat(folder, **QUICK).mismatches(stored) == []
    assert stored.latency["packets"].sum() == row["delivered"]
    assert stored.latency["latency_ms"].is_monotonic_increasing
    summary, verdicts = tables_of(stored)
    assert {"load", "first\nBLER"} <= set(summary.header) and "loss\nexact" not in summary.header
    assert scenario.link_name in to_latex(verdicts)
    assert stored.report(tmp_path / "report.html").read_text().count(scenario.link_name) == 3


@pytest.mark.parametrize("band_mhz", [None, 4])
def test_the_ideal_link_has_a_load_in_a_band_and_no_first_bler(band_mhz):
    scenario = load_scenario("road", {"duration_s": 0.01, "cell.bandwidth_mhz": band_mhz})
    result = compare(scenario, ["optimum"], **QUICK)
    (row,) = json.loads(result.to_json())["allocators"]
    assert row["bler_first"] is None
    assert row["load"] == (band_mhz and pytest.approx(row["bandwidth_mean_mhz"] / band_mhz))
    assert all(table.title.endswith("(ideal link)") for table in tables_of(result))
    assert "load" not in tables_of(result)[0].header


def test_a_sweep_varies_its_keys(tmp_path):
    keys = STILL | {"users.count": 10, "nr.control": False}
    vary, names = {"nr.symbols": [2, 4]}, ["edf", "round-robin"]
    sweep("nr-factory", vary, names, repeats=2, overrides=keys, out=tmp_path / "swept", **QUICK)
    swept = load_sweep(tmp_path / "swept")
    assert swept.table["load"].tolist() == pytest.approx([10 * 4 / (28 * 106)] * 4, rel=0.02)
    assert [table.title.endswith("(NR link)") for table in tables_of(swept)] == [True] * 3
    assert all(swept.plot(kind=kind).axes for kind in swept.pictures)


def test_capacity_is_what_the_prbs_allow():
    keys = STILL | {"qos.max_loss": 0.01, "duration_s": 0.2, "qos.deadline_ms": 4}
    keys |= {"cell.bandwidth_mhz": 10, "traffic.rate_per_s": 250}
    found = capacity("nr-factory", None, 1, "edf", repeats=2, overrides=keys, **QUICK)
    most = 56 * 24 / 8
    assert 0.9 * most <= found["users"][0] <= 1.05 * most and found["load"][0] > 0.9
    assert "NR link" in capacity_table(found, load_scenario("nr-factory", keys), 1).title


def test_capacity_says_that_it_searches_only_the_users():
    with pytest.raises(InputError, match="only the number of users is searched"):
        capacity("nr-road", overrides={"users.distances_m": [100]})
