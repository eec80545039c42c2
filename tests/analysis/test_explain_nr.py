import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from urllcsim.analysis import compare
from urllcsim.analysis.explain import Explanation, explain
from urllcsim.analysis.reports.explain_tables import frames_table
from urllcsim.cli.app import app
from urllcsim.scenarios import load_scenario
from urllcsim.simulator import Allocation, GainAllocator, Scheduler, simulate

FADING = {"users.distances_m": [200, 150], "nr.target_bler": 0.1, "cell.max_power_dbm": 33}
FADING |= {"cell.antennas": 1, "channel.min_speed_m_per_s": 10}
CROWDED = FADING | {"users.distances_m": [150] * 30, "cell.bandwidth_mhz": 10}
TDD = {"nr.tdd": "DDDSU", "qos.deadline_ms": 3}
PRB_HZ = 360e3


class Reserved(GainAllocator):
    def allocate(self, gain):
        return Allocation(np.full(len(gain), 0.9 * PRB_HZ), np.full(len(gain), 0.04))


class OuterLoop(Scheduler):
    def priority(self, queue):
        return -queue.frames_left

    def target_bler(self, queue):
        return min(max(queue.target_bler * 1.2**queue.acks * 0.5**queue.nacks, 1e-6), 0.3)


def explained(keys, allocator="edf", duration_s=0.04):
    """The result, and all frames of the last user, to whom ties go last."""
    scenario = load_scenario("nr-road", keys | {"duration_s": duration_s})
    allocator = allocator if isinstance(allocator, str) else allocator(scenario)
    result = compare(scenario, [allocator], estimate=False, workers=1)
    return result, explain(result, allocator, len(result.users) - 1, duration_s, frames=10_000)


@pytest.fixture(scope="module")
def fading():
    return explained(FADING, duration_s=0.1)


@pytest.mark.parametrize(
    ("keys", "allocator"),
    [(CROWDED, OuterLoop), (CROWDED | TDD, OuterLoop), (FADING | TDD, Reserved)],
)
def test_the_transmissions_are_those_that_the_run_counted(keys, allocator):
    result, found = explained(keys, allocator)
    counted = simulate(result.scenario, allocator(result.scenario)).users.iloc[-1]
    sent = found.transmissions.query("outcome != 'no room'")
    first = sent.query("attempt == 1")
    assert first["block"].tolist() == list(range(int(counted["blocks"])))
    assert (first["outcome"] == "failed").sum() == counted["failed_blocks"] > 0
    assert len(sent) - len(first) == counted["retransmissions"] > 0
    assert set(sent["frame"] % 35) <= set(range(26 if "nr.tdd" in keys else 35))
    assert all(reason.count(". ") for reason in found.reasons())


def test_a_block_keeps_its_size_and_adds_up_its_sinrs(fading):
    sent = fading[1].transmissions
    blocks = sent.groupby("block")
    assert (blocks[["mcs", "prbs"]].nunique() == 1).all(axis=None)
    assert set(blocks["frame"].diff().dropna()) == {7}
    assert sent["combined_sinr"].tolist() == pytest.approx(blocks["effective_sinr"].cumsum())
    used = (sent["prbs"] + sent["control_prbs"]).groupby(sent["frame"]).sum()
    table = fading[1].table.set_index("frame").query("bandwidth_hz > 0")
    assert used.to_dict() == pytest.approx((table["bandwidth_hz"] / PRB_HZ).to_dict())
    assert sent.query("frame > 28")["report_age_s"].between(1.99e-3, 7e-3).all()


def test_without_fading_the_reported_and_the_true_sinr_are_the_link_budget():
    keys = {"users.distances_m": [200], "channel.fading": "none"}
    sent = explained(keys, duration_s=0.005)[1].transmissions
    path_loss_db, noise_dbm = 35.3 + 37.6 * np.log10(200), -173 + 10 * np.log10(51 * PRB_HZ)
    sinr = 8 * 10 ** ((43 - path_loss_db - noise_dbm) / 10)
    assert len(sent) > 3
    np.testing.assert_allclose(sent[["reported_sinr", "effective_sinr"]], sinr, rtol=1e-6)


def test_a_corrupted_packet_is_traced_to_a_block_that_failed_for_good(fading):
    found = fading[1]
    lost = found.table.query("corrupted > 0")
    assert len(lost) > 3
    for frame, blocks in zip(lost["frame"], lost["failed_blocks"], strict=True):
        own = found.transmissions[found.transmissions["block"].isin(blocks)]
        assert set(own.query(f"frame <= {frame}")["outcome"]) == {"failed"}
    assert any(
        "failed in 2 transmissions, and another would have been too late. The channel had faded"
        in reason
        for reason in found.reasons()
    )


@pytest.mark.parametrize(
    ("keys", "allocator", "words"),
    [
        (CROWDED, "edf", "no new block: the carrier was full"),
        (
            FADING | {"cell.max_power_dbm": 5},
            "edf",
            "control takes 64 PRBs, and the carrier has 51",
        ),
        (FADING | {"nr.max_transmissions": 1}, "edf", "nr.max_transmissions allows no more"),
        (FADING | {"traffic.rate_per_s": 9000}, Reserved, "no new block: it held only 0.9 PRBs"),
    ],
)
def test_the_sentence_names_the_cause(keys, allocator, words):
    assert any(words in reason for reason in explained(keys, allocator)[1].reasons())


def test_a_retransmission_that_found_no_room_is_named():
    found = explained(CROWDED | TDD | {"qos.deadline_ms": 2, "nr.target_bler": 0.5})[1]
    stranded = [text for text in found.reasons() if "retransmission found no room" in text]
    assert stranded and all("late" in text and "carrier was full" in text for text in stranded)
    waited = found.transmissions.query("outcome == 'no room'")
    assert (waited["attempt"] > 1).all() and waited["bler"].isna().all()


def test_frames_of_a_branch_need_no_transmissions():
    found = explained(CROWDED)[1]
    table = found.table.drop(columns="failed_blocks")
    branch = Explanation(found.scenario, "edf", 0, 0, table, True)
    pd.testing.assert_frame_equal(branch.transmissions, pd.DataFrame())
    assert any("the carrier was full" in reason for reason in branch.reasons())
    assert len(frames_table(table, found.scenario, "").rows) == len(table) and branch.plot().axes


def test_the_command_prints_the_transmissions_and_draws_them(fading, tmp_path):
    folder = fading[0].save(tmp_path / "stored")
    shown = CliRunner().invoke(app, ["explain", str(folder), "-a", "edf"])
    assert shown.exit_code == 0, shown.output
    assert all(word in shown.stdout for word in ("NR link", "MCS", "attempt", "BLER", "failed"))
    assert list(folder.glob("explain-edf-*.png"))
