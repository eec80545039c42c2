"""However an NR run is cut up or asked, it counts the same."""

import numpy as np
import pytest

from urllcsim.allocators.schedulers import Edf, ProportionalFair
from urllcsim.scenarios import load_scenario
from urllcsim.simulator import Simulation, simulate

BUSY = {
    "cell.antennas": 1,
    "cell.max_power_dbm": 22,
    "cell.bandwidth_mhz": 15,
    "channel.min_speed_m_per_s": 10,
    "traffic.rate_per_s": 3000,
    "nr.max_transmissions": 2,
    "qos.max_loss": 0.2,
    "qos.deadline_ms": 1.6,
    "duration_s": 0.04,
}
CLASSES = {
    "classes.bursty.traffic.model": "bursts",
    "classes.bursty.traffic.on_ms": 2,
    "classes.bursty.traffic.off_ms": 4,
    "classes.steady.traffic.model": "periodic",
    "classes.steady.traffic.packet_bytes": 50,
    "classes.steady.qos.deadline_ms": 3,
}
CASES = {
    "steps": {"users.steps": [[0, 4], [0.011, 9], [0.02, 0], [0.023, 7], [0.031, 5]]},
    "driving": {"users.entries_per_s": 400, "users.speed_m_per_s": 1e4, "users.update_ms": 2},
    "classes": CLASSES | {"nr.target_bler": 0.2, "nr.csi_period_ms": 0.3},
    "TDD": {"nr.tdd": "DSU", "qos.deadline_ms": 2.5, "traffic.timing": "frame-aligned"},
}


def stepped(simulation):
    while simulation.observe():
        simulation.advance(1)
    return simulation.finish()


def forked(simulation):
    for is_open in False, True, False, True:
        simulation.advance(97)
        if is_open:
            simulation.observe()
        original, simulation = simulation, simulation.fork()
        original.advance(20)
    simulation.advance()
    return simulation.finish()


@pytest.fixture(scope="module")
def all_counts(counts):
    harq = ["blocks", "failed_blocks", "retransmissions"]
    return lambda run: [*counts(run), run.users[harq].to_dict("list")]


@pytest.mark.parametrize("reserved", [False, True], ids=["scheduled", "reserved"])
@pytest.mark.parametrize("case", CASES)
def test_counts_do_not_depend_on_how_a_run_is_cut_up(all_counts, reserving, case, reserved):
    scenario = load_scenario("nr-road", BUSY | CASES[case])

    def started(**options):
        allocator = reserving(scenario, [0.6, 8, 3.5]) if reserved else ProportionalFair(scenario)
        return Simulation(scenario, allocator, **options)

    def whole(**options):
        (simulation := started(**options)).advance()
        return simulation.finish()

    run = whole()
    assert run.users[["delivered", "late", "corrupted", "retransmissions"]].sum().all()
    assert all_counts(whole(every_frame=True)) == all_counts(run)
    assert all_counts(whole(tile_cells=37)) == all_counts(run)
    assert all_counts(whole(threads=3, tile_cells=1)) == all_counts(run)
    assert all_counts(forked(started())) == all_counts(run)
    assert all_counts(stepped(started())) == all_counts(run)


def test_threads_share_long_spans_of_reservations_and_count_the_same(all_counts, reserving):
    keys = BUSY | CLASSES | {"record.every_ms": 50, "duration_s": 0.2}
    scenario = load_scenario("nr-road", keys)
    one, four = (
        Simulation(scenario, reserving(scenario, [5]), threads=n, tile_cells=64) for n in (1, 4)
    )
    one.advance(), four.advance()
    assert all_counts(four.finish()) == all_counts(one.finish())


class Cautious(Edf):
    def target_bler(self, queue):
        return min(max(queue.target_bler * 1.5**queue.acks / 5**queue.nacks, 1e-6), 0.5)


@pytest.mark.parametrize("scheduler", [ProportionalFair, Cautious])
@pytest.mark.parametrize("case", [*CASES, "slots"])
def test_a_scheduler_asked_in_python_gives_the_compiled_counts(all_counts, case, scheduler):
    class Asked(scheduler):
        def allocate(self, frame):
            return super().allocate(frame)

    slots = {"nr.symbols": 14, "qos.deadline_ms": 3, "traffic.packet_bytes": 60, "duration_s": 0.2}
    scenario = load_scenario("nr-road", BUSY | CASES.get(case, slots))
    run, asked = simulate(scenario, scheduler(scenario)), simulate(scenario, Asked(scenario))
    assert all_counts(asked) == all_counts(run)
    for name in "bandwidth_hz_frames", "power_w_frames":
        assert np.allclose(asked.users[name], run.users[name])
