"""What an allocator is told of the NR link, so that it can choose its own blocks."""

import math

import numpy as np
import pytest

from urllcsim.allocators.schedulers import Edf
from urllcsim.scenarios import InputError, load_scenario
from urllcsim.simulator import Allocation, FrameAllocator, Simulation, simulate


class OuterLoop(Edf):
    def __init__(self, scenario, aim, step=0.2):
        super().__init__(scenario)
        self.aim, self.step = aim, step

    def target_bler(self, queue):
        surplus = self.aim * queue.acks - (1 - self.aim) * queue.nacks
        return min(max(queue.target_bler * math.exp(self.step * surplus), 1e-30), 0.5)


class Counting(Edf):
    """Its target keeps the count: it falls by 2**-20 nepers for an ack, and 2**-8 for a nack."""

    def target_bler(self, queue):
        return queue.target_bler * math.exp(-(queue.acks + 4096 * queue.nacks) / 2**20)


# The symbol at which the feedback on a TTI has been sent: N1 = 4.5 after its end, and under DDDSU
# in one of the uplink symbols 54 to 69. The station can act on it N2 = 5.5 later.
@pytest.mark.parametrize(
    ("keys", "heard_at"),
    [
        ({}, lambda tti: 2 * tti + 7.5),
        ({"nr.tdd": "DDDSU"}, lambda tti: tti // 35 * 70 + max(2 * (tti % 35) + 8, 55)),
    ],
)
def test_each_first_transmission_is_acknowledged_once_and_in_its_time(at_sinr, keys, heard_at):
    keys = keys | {"nr.target_bler": 0.4, "channel.fading": "independent"}
    scenario = at_sinr(8, keys | {"qos.deadline_ms": 4, "duration_s": 0.06})
    scheduler = Counting(scenario)
    simulation, sent = Simulation(scenario, scheduler), []
    for tti in range(scenario.frames):
        frame, before = simulation.observe(), simulation.totals
        answer = scheduler.allocate(frame)
        simulation.apply(answer)
        if frame.backlog_bits[0]:
            nacks, acks = divmod(round(-math.log(answer.block_error[0] / 0.4) * 2**20), 4096)
            assert acks + nacks <= sum(heard_at(at) <= 2 * tti for at, _ in sent)
            if tti % 35 <= 25 or not scenario.nr.tdd:  # in a downlink TTI
                assert acks + nacks >= sum(heard_at(at) + 5.5 <= 2 * tti for at, _ in sent)
            assert nacks == sum(failed for _, failed in sent[: acks + nacks])
        if simulation.totals["blocks"] > before["blocks"]:
            sent.append((tti, simulation.totals["failed_blocks"] - before["failed_blocks"]))
    assert acks > 20 and nacks > 20


@pytest.mark.parametrize("aim", [0.1, 0.02])
def test_an_outer_loop_reaches_the_bler_that_it_aims_at(at_sinr, aim):
    keys = {"cell.antennas": 4, "channel.min_speed_m_per_s": 2, "traffic.packet_bytes": 32}
    scenario = at_sinr(2, keys | {"nr.target_bler": 1e-3, "duration_s": 10}, users=2)
    simulation = Simulation(scenario, OuterLoop(scenario, aim))
    simulation.advance(scenario.frames // 5)
    early = simulation.tallies
    simulation.advance()
    failed, blocks = (
        simulation.tallies[name] - early[name] for name in ("failed_blocks", "blocks")
    )
    assert failed / blocks == pytest.approx([aim, aim], rel=0.15)
    unsteered = simulate(scenario, Edf(scenario)).users
    assert (abs(unsteered["failed_blocks"] / unsteered["blocks"] / aim - 1) > 0.3).all()


class Constant(Edf):
    def __init__(self, scenario, value):
        super().__init__(scenario)
        self.value = value

    def target_bler(self, queue):
        return self.value


@pytest.mark.parametrize("value", [0.0, -0.1, 0.6, math.nan, math.inf])
def test_a_target_that_is_no_bler_is_refused(at_sinr, value):
    scenario = at_sinr(10, {"duration_s": 0.01})
    with pytest.raises(InputError, match=r"target_bler gave none between 1e-30 and 0\.5"):
        simulate(scenario, Constant(scenario, value))


def test_a_constant_target_is_that_of_the_scenario(at_sinr, counts):
    keys = {"duration_s": 0.2}
    given, own = at_sinr(10, keys | {"nr.target_bler": 0.05}, 3), at_sinr(10, keys, 3)
    assert counts(simulate(own, Constant(own, 0.05))) == counts(simulate(given, Edf(given)))


class Planner(FrameAllocator):
    """Serves its one user with `prbs`, or else with what the link says that it needs."""

    def __init__(self, scenario, prbs=None):
        super().__init__(scenario)
        self.prbs, self.density = prbs, scenario.cell.max_power_w / scenario.cell.band_hz

    def allocate(self, frame):
        if self.prbs:
            hz = np.array([self.prbs * self.scenario.nr.prb_hz])
        else:
            known = frame.gain, frame.fading, self.density, frame.csi
            hz = self.link.bandwidth_for_bits(frame.backlog_bits, *known)
        return Allocation(hz, hz * self.density)


LINKS = [{}, {"nr.target_bler": 0.01}, {"nr.mcs": 17}, {"nr.symbols": 14, "qos.deadline_ms": 2}]
ONCE = {"nr.max_transmissions": 1, "qos.max_loss": 0.01, "nr.csi_period_ms": 0.5}


@pytest.mark.parametrize("keys", LINKS)
def test_the_bandwidth_for_a_backlog_is_what_the_step_uses_to_empty_it(at_sinr, keys):
    scenario = at_sinr(20, ONCE | keys | {"duration_s": 0.03, "traffic.rate_per_s": 5000})
    planner, widths = Planner(scenario), set()
    simulation = Simulation(scenario, planner)
    while frame := simulation.observe():
        (planned_hz,), before = planner.allocate(frame).bandwidth_hz, simulation.totals
        simulation.advance(1)
        after = simulation.totals
        used_hz = after["bandwidth_hz_frames"] - before["bandwidth_hz_frames"]
        assert -1 < planned_hz - used_hz < scenario.nr.prb_hz
        if planned_hz < scenario.cell.band_hz:
            assert after["delivered"] + after["corrupted"] == before["generated"]
        widths.add(planned_hz)
    assert len(widths) > 3


@pytest.mark.parametrize("keys", LINKS)
def test_the_bits_of_a_bandwidth_are_what_the_step_takes_from_a_long_queue(keys):
    one = {"users.distances_m": [200], "cell.antennas": 1, "traffic.rate_per_s": 1e-3}
    long = {"qos.deadline_ms": 40, "traffic.packet_bytes": 100, "duration_s": 0.02}
    scenario = load_scenario("nr-road", ONCE | keys | one | long)
    planner, sizes = Planner(scenario, 8.2), set()

    def fill(cell):
        yield cell.env.timeout(0)
        cell.inject(0, 1000)

    simulation = Simulation(scenario, planner, processes=[fill])
    for _ in range(39):
        frame = simulation.observe()
        (bits,) = planner.link.bits(
            frame.gain, frame.fading, *planner.allocate(frame)[:2], frame.csi
        )
        simulation.advance(1)
        assert frame.backlog_bits - simulation.observe().backlog_bits == bits
        sizes.add(bits)
    assert max(sizes) > 0
