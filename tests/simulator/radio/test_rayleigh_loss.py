"""The loss of a fixed MCS in Rayleigh fading, against quadrature."""

import math

import numpy as np
import pytest
from scipy import integrate, stats

from urllcsim.allocators.schedulers import Edf
from urllcsim.simulator import Estimate, simulate
from urllcsim.simulator.link.nr import sinr_db_for

# QPSK at 308 / 1024 takes 23 PRBs of 18 elements for 256 bits, which have a CRC of 16.
BLOCK = 272, 23 * 18, 2
KEYS = {
    "nr.mcs": 10,
    "nr.control": False,
    "channel.subbands": 1,
    "channel.fading": "independent",
    "traffic.model": "periodic",
    "traffic.packet_bytes": 32,
    "traffic.rate_per_s": 1000,
    "duration_s": 100,
}


def mean_bler(sinr_db, fading):
    q_inv = np.linspace(-6, 8, 1401)
    needed_db = sinr_db_for(q_inv, *BLOCK)

    def weighted(gain_db):
        bler, gain = (
            stats.norm.sf(np.interp(sinr_db + gain_db, needed_db, q_inv)),
            10 ** (gain_db / 10),
        )
        return bler * fading.pdf(gain) * gain * math.log(10) / 10

    return integrate.simpson(weighted(gain_db := np.linspace(-80, 20, 10_001)), x=gain_db)


def agrees(counted, trials, chance):
    return stats.binomtest(int(counted), int(trials), chance).pvalue > 1e-4


@pytest.mark.parametrize("reserved", [False, True])
@pytest.mark.parametrize("transmissions", [1, 2])
@pytest.mark.parametrize("sinr_db", [-1, 10])
def test_loss_equals_quadrature(at_sinr, reserving, sinr_db, transmissions, reserved):
    scenario = at_sinr(sinr_db, KEYS | {"nr.max_transmissions": transmissions})
    allocator = reserving(scenario, [23]) if reserved else Edf(scenario)
    user = simulate(scenario, allocator).users.loc[0]
    assert user["blocks"] == user["generated"] == 100_000 and user["late"] == 0
    assert agrees(user["failed_blocks"], user["blocks"], mean_bler(sinr_db, stats.expon()))
    # Chase combining adds the SINRs, and a sum of exponentials has a gamma law.
    loss = mean_bler(sinr_db, stats.gamma(transmissions))
    assert agrees(user["corrupted"], user["generated"], loss)


def test_a_retransmission_that_meets_the_same_fade_gains_only_3_db(at_sinr):
    still = {"channel.fading": "correlated", "channel.min_speed_m_per_s": 1e-3}
    keys = KEYS | still | {"traffic.rate_per_s": 20, "duration_s": 0.05, "qos.deadline_ms": 1}
    scenario = at_sinr(3, keys | {"cell.bandwidth_mhz": 100}, users=2000)
    users = simulate(scenario, Edf(scenario)).users[["delivered", "corrupted"]].sum()
    assert agrees(users["corrupted"], users.sum(), mean_bler(3 + 10 * math.log10(2), stats.expon()))


@pytest.mark.parametrize("fading", ["independent", "correlated"])
def test_the_estimate_equals_quadrature_where_nothing_could_be_counted(at_sinr, fading):
    keys = KEYS | {"cell.antennas": 2, "channel.fading": fading, "duration_s": 1}
    keys |= {"channel.min_speed_m_per_s": 1e-3} if fading == "correlated" else {}
    # A retransmission meets a fresh fade, or else the same one, which gains it 3 dB.
    sinr_db, gain_db, branches = (15, 0, 4) if fading == "independent" else (30, 3.01, 2)
    loss, scenario = mean_bler(sinr_db + gain_db, stats.gamma(branches)), at_sinr(sinr_db, keys)
    cell = simulate(scenario, Edf(scenario), estimate=Estimate(0.15, 1e8)).estimated.cell
    assert loss < 1e-7
    assert cell["loss_estimated"].item() == pytest.approx(loss, rel=0.25)
    assert loss < cell["loss_estimated_high"].item() < 2 * loss
