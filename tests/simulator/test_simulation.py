"""Advancing, observing, answering and forking a run changes none of its counts."""

import threading

import numpy as np
import pytest

from urllcsim.allocators import load_allocator
from urllcsim.scenarios import InputError, load_scenario
from urllcsim.simulator import Allocation, FrameAllocator, Simulation, simulate

LOSSY = {"qos.design_loss": 0.02, "qos.max_loss": 0.05, "duration_s": 0.15, "record.every_ms": 40}
DRIVING = {"users.entries_per_s": 60, "users.speed_m_per_s": 3000}
CELLS = {
    "steps": {"users.steps": [[0.001, 3], [0.05, 0], [0.07, 12]], "cell.bandwidth_mhz": 0.6},
    "bursts, shadowing, fades": DRIVING
    | {"traffic": {"model": "bursts", "on_ms": 1, "off_ms": 2}}
    | {"channel": {"fading": "correlated", "shadowing_db": 6}, "cell.bandwidth_mhz": 1},
    "late": DRIVING | {"control.period_ms": 3, "control.delay_ms": 4.5},
    "classes": DRIVING | {"classes.a.share": 2, "classes.b.qos.deadline_ms": 2},
}


class Dice(FrameAllocator):
    def allocate(self, frame):
        users = len(frame.gain)
        return Allocation(self.rng.uniform(0, 2e5, users), np.full(users, 0.1), 0.01)


def built(name, keys):
    scenario = load_scenario("road", LOSSY | keys)
    return scenario, Dice(scenario) if name == "dice" else load_allocator(name, scenario)


@pytest.mark.parametrize("name", ["optimum", "proportional-fair", "dice"])
@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("every_frame", [False, True])
def test_a_run_in_pieces_and_each_of_its_forks_give_the_counts_of_the_whole(
    cell, name, every_frame, counts
):
    scenario, allocator = built(name, CELLS[cell])
    whole = simulate(scenario, allocator)
    simulation, forks = Simulation(scenario, allocator, every_frame=every_frame), []
    for frames in 0, 1, 333, 7, 200, 450:
        simulation.advance(frames)
        if frames % 2:
            simulation.observe()
        forks.append(simulation.fork())
    forks.append(forks[2].fork())
    for each in simulation, *forks:
        each.advance()
        run = each.finish()
        assert counts(run) == counts(whole)
        np.testing.assert_allclose(run.users["expected_lost"], whole.users["expected_lost"])


@pytest.mark.parametrize("name", ["optimum", "edf", "dice"])
def test_answers_that_are_applied_take_the_place_of_the_allocators(name, counts):
    scenario, allocator = built(name, CELLS["steps"])
    whole, dice = simulate(scenario, Dice(scenario)), Dice(scenario)
    simulation, dice.rng = Simulation(scenario, allocator), np.random.default_rng([1, 2])
    while frame := simulation.observe():
        assert frame is simulation.observe() and frame.index == simulation.frame
        simulation.apply(dice.allocate(frame))
    assert counts(simulation.finish()) == counts(whole)
    with pytest.raises(InputError, match="has ended"):
        simulation.apply(None)


def test_an_applied_answer_is_checked_and_a_forks_frame_stays_read_only():
    simulation = Simulation(*built("edf", {}))
    simulation.observe()
    with pytest.raises(InputError, match="over the budget"):
        simulation.apply(Allocation(np.ones(10), np.full(10, 9.0)))
    fork = simulation.fork()
    for _ in range(2):
        assert not any(values.flags.writeable for values in fork.observe()[1:6])
        fork.advance(1)


def test_a_run_can_be_forked_once_the_users_own_processes_have_ended(counts):
    def alarm(cell):
        yield cell.wait(0.01)
        cell.inject(cell.add_user(0, 99), 9)

    scenario, allocator = built("edf", {})
    simulation = Simulation(scenario, allocator, processes=[alarm])
    simulation.advance(50)
    with pytest.raises(InputError, match="SimPy process of yours"):
        simulation.fork()
    simulation.advance(51)
    fork = simulation.fork()
    fork.advance()
    assert counts(fork.finish()) == counts(simulate(scenario, allocator, processes=[alarm]))


def test_an_allocator_that_cannot_be_copied_is_named():
    scenario, dice = built("dice", {})
    dice.lock = threading.Lock()
    with pytest.raises(InputError, match="Dice cannot be copied"):
        Simulation(scenario, dice).fork()


def test_an_applied_answer_lasts_one_frame_where_the_allocators_own_would_stand():
    simulation = Simulation(*built("optimum", {}))
    simulation.advance(100)
    simulation.apply(Allocation(np.zeros(10), np.zeros(10)))
    simulation.advance()
    assert simulation.totals["unserved_frames"] == 10


def test_an_allocator_serves_one_run_at_a_time():
    scenario, allocator = built("proportional-fair", {})
    first = Simulation(scenario, allocator)
    Simulation(scenario, allocator, seed=2).advance(10)
    for move in first.advance, first.observe:
        with pytest.raises(InputError, match="started another run"):
            move()


def test_a_run_that_is_ended_early_reports_the_frames_that_it_served():
    simulation = Simulation(*built("optimum", {"cell.bandwidth_mhz": 0.1}))
    simulation.advance(400)
    simulation.observe()
    run = simulation.finish()
    assert len(run.trace) == 1
    assert run.trace["generated"].sum() == run.users["generated"].sum()
    assert any("scaled down to cell.bandwidth_mhz in 100% of" in note for note in run.notes)
