"""The estimate on the NR link against counts, and the curve that is found with it."""

import numpy as np
import pytest

from urllcsim.allocators.optimum import Optimum
from urllcsim.allocators.schedulers import Edf
from urllcsim.scenarios import load_scenario
from urllcsim.simulator import Estimate, simulate
from urllcsim.simulator.sizing import estimated_curve
from urllcsim.simulator.sizing.nr_curve import convex_envelope
from urllcsim.simulator.theory.curve import Curve, log_snr_grid

FAST = {"channel.min_speed_m_per_s": 10, "duration_s": 40, "cell.antennas": 2}


@pytest.mark.parametrize(
    ("sinr_db", "keys", "prbs", "cause"),
    [
        (8, {"nr.target_bler": 0.01}, None, "corrupted"),
        (30, {"cell.bandwidth_mhz": 5, "traffic.rate_per_s": 2600}, None, "late"),
        (14, {}, [2.6], "late"),
    ],
)
def test_it_agrees_with_a_count(at_sinr, reserving, sinr_db, keys, prbs, cause):
    scenario = at_sinr(sinr_db, FAST | keys, users=10)
    allocator = reserving(scenario, prbs) if prbs else Edf(scenario)
    run = simulate(scenario, allocator, estimate=Estimate(0.2, 1e8))
    counted = run.users[["late", "corrupted"]].sum() / run.users["generated"].sum()
    assert counted.idxmax() == cause and 3e-4 < counted.sum() < 3e-2
    assert run.estimated.cell["loss_estimated"].item() == pytest.approx(counted.sum(), rel=0.3)


def test_the_deepest_fades_of_one_antenna_leave_it_an_interval():
    scenario = load_scenario("nr-road", {"cell.antennas": 1, "duration_s": 1})
    cell = simulate(scenario, Edf(scenario), estimate=Estimate()).estimated.cell
    assert 0 < cell["loss_estimated_low"] < cell["loss_estimated"] < cell["loss_estimated_high"]


def test_the_envelope_lies_above_a_staircase_and_is_convex():
    log_snr = np.linspace(-2, 10, 25)
    log_bandwidth = np.log(3.6e5 * np.ceil(8 / np.log1p(np.exp(log_snr))))
    envelope = convex_envelope(log_snr, log_bandwidth)
    above = np.interp(log_snr[1:], log_snr_grid(), envelope) - log_bandwidth[1:]
    assert above.min() == pytest.approx(0, abs=1e-4) and np.median(above) < 0.3
    curve = Curve(envelope)
    bandwidth_hz = curve.bandwidth_hz(np.linspace(1.1, 100, 200) * curve.min_strength_hz)
    assert (np.diff(bandwidth_hz) < 0).all() and (np.diff(bandwidth_hz, 2) > 0).all()


def test_the_optimum_meets_the_target_with_little_to_spare(at_sinr, monkeypatch):
    monkeypatch.setattr(estimated_curve, "_FIRST_EFFORT", 1e6)
    monkeypatch.setattr(estimated_curve, "_MOST_EFFORT", 2e7)
    keys = FAST | {"qos.max_loss": 3e-3, "users.distances_m": [60, 100, 150, 200]}
    scenario = at_sinr(20, keys)

    class Narrower(Optimum):
        def allocate(self, gain):
            answer = super().allocate(gain)
            return answer._replace(bandwidth_hz=0.6 * answer.bandwidth_hz)

    sized, narrower = (simulate(scenario, kind(scenario)).users for kind in (Optimum, Narrower))
    assert (1 - sized["delivered"] / sized["generated"] <= 3e-3).all()
    assert (1 - narrower["delivered"] / narrower["generated"] > 3e-3).all()
