import math

import numba
import numpy as np
import pytest

from urllcsim.allocators.schedulers import Edf
from urllcsim.scenarios import InputError, load_scenario
from urllcsim.simulator import simulate
from urllcsim.simulator.link.rate import q_inverse, symbols_for_bits
from urllcsim.simulator.mac.policy import CALLBACK, REPORT, Policy
from urllcsim.simulator.mac.sharing import share_band
from urllcsim.simulator.numerics.compiling import call
from urllcsim.simulator.radio import air_interface

WIDE = {"users.count": 4, "cell.bandwidth_mhz": 5, "duration_s": 2}


@numba.cfunc(CALLBACK)
def choose(parameters_at, reports_at, users, busy_at, count):
    parameters = numba.carray(parameters_at, 3, np.float64)
    for row in numba.carray(busy_at, count, np.uint64):
        report = numba.carray(reports_at, users, REPORT)[row]
        report.priority = -report.frames_left
        report.block_error = parameters[0] / (1 + report.user_id % 2)
        report.held_bits = parameters[1] if report.frames_left > parameters[2] else 0.0
    return 1


class Chooses(Edf):
    """Odd users get half the BLER. Bits are held while more than `until` frames are left."""

    def __init__(self, scenario, block_error=1e-9, held_bits=0.0, until=0):
        super().__init__(scenario)
        self.choices = np.array([block_error, held_bits, until], float)

    def policy(self):
        return Policy(choose.address, self.choices.view(np.uint8), chooses_blocks=True)


def test_blocks_fail_as_often_as_the_policy_chose_even_where_the_band_is_not_short():
    scenario = load_scenario("road", WIDE)
    users = simulate(scenario, Chooses(scenario, 0.2)).users
    assert not users["late"].any()
    corrupted = users["corrupted"] / users["generated"]
    assert corrupted.tolist() == pytest.approx([0.2, 0.1, 0.2, 0.1], abs=0.025)


@pytest.mark.parametrize("block_error", np.geomspace(1e-30, 0.5, 7))
def test_a_block_is_sized_for_the_chosen_bler_and_the_bits_that_are_not_held(block_error):
    scenario = load_scenario("road", WIDE)
    band = Chooses(scenario, block_error, 100).shared_band(np.array([0, 2]), np.full(2, 1e-11))
    reports = band.reports
    reports["fading"], reports["backlog_bits"], reports["frames_left"] = 8, (320, 100), 3
    call(
        share_band,
        band,
        air_interface(scenario).radio,
        None,
        np.arange(2, dtype=np.uint64),
        band.band_hz,
    )
    symbols = symbols_for_bits(220, reports["nats"][0], q_inverse(block_error))
    assert reports["granted_hz"] * scenario.frame.data_s == pytest.approx([symbols, 0], rel=1e-11)
    assert reports["granted_bits"] == pytest.approx([220, 0])


def test_a_queue_that_is_held_goes_later_in_larger_blocks():
    scenario = load_scenario("road", WIDE)
    prompt, held = (simulate(scenario, Chooses(scenario, 1e-9, bits, 1)) for bits in (0, math.inf))
    assert not held.users["late"].any()
    assert len(prompt.latency.query("packets > 0")) == 1
    assert len(held.latency.query("packets > 0")) == scenario.service_frames
    used_hz = [run.users["bandwidth_hz_frames"].sum() for run in (prompt, held)]
    assert used_hz[1] < 0.97 * used_hz[0]


@pytest.mark.parametrize("keys", [{}, {"cell.resource_block_khz": 90}])
def test_choices_asked_for_frame_by_frame_give_the_compiled_counts(keys, counts):
    class Asked(Chooses):
        def allocate(self, frame):
            return super().allocate(frame)

    steps = {"users.steps": [[0, 20], [0.02, 8], [0.04, 25]], "duration_s": 0.06}
    scenario = load_scenario("road", steps | keys | {"cell.bandwidth_mhz": 0.8})
    asked, compiled = (
        simulate(scenario, kind(scenario, 0.05, 160, 4)) for kind in (Asked, Chooses)
    )
    assert compiled.users["late"].any() and compiled.users["corrupted"].any()
    assert counts(asked) == counts(compiled)


def test_a_users_memory_outlasts_the_coming_and_going_of_others():
    scheduler = Chooses(load_scenario("road", WIDE))
    scheduler.shared_band(np.array([0, 1]), np.full(2, 1e-11)).reports["memory"][:, 0] = 5, 7
    reports = scheduler.shared_band(np.array([1, 2]), np.full(2, 1e-11)).reports
    assert reports["memory"][:, 0].tolist() == [7, 0]


@pytest.mark.parametrize("choices", [(0, 0), (0.6, 0), (math.nan, 0), (0.1, -1), (0.1, math.nan)])
def test_a_choice_that_cannot_be_sent_is_an_error(choices):
    scenario = load_scenario("road", WIDE)
    with pytest.raises(InputError, match=r"Chooses .* in frame"):
        simulate(scenario, Chooses(scenario, *choices))
