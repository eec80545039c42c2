"""Left to itself, link adaptation meets the target in random cells that have room."""

import math

import numpy as np
import pytest
from scipy import stats

from urllcsim.allocators.schedulers import Edf
from urllcsim.scenarios import InputError
from urllcsim.simulator import simulate
from urllcsim.simulator.link.nr import MCS_TABLES, sinr_db_for, transport_block_bits

USERS = 16


def has_room(scenario, sinr_db):
    """Whether the cell could do without reports and retransmissions, and be a third full at most.

    Each packet would go in a block of its own, coded for a deep fade. That fade, the decoder and
    the queue may each take a tenth of the target.
    """
    nr, chance = scenario.nr, scenario.qos.max_loss / 10
    fade = stats.gamma(4 * scenario.cell.antennas).ppf(chance) / 4  # in the mean of four subbands
    faded_db, elements = sinr_db + 10 * math.log10(fade), nr.elements_per_prb
    control_prbs = 72 * 2 ** sum(faded_db <= db for db in (6, 3, 0, -3)) / elements
    counts, at_once = np.arange(1, scenario.carrier_prbs + 1), 0
    for mcs in MCS_TABLES[3][:15]:  # QPSK
        sizes = transport_block_bits(mcs, counts, elements)
        for prbs in counts[sizes >= scenario.traffic.packet_bits][:1]:
            needed_db = sinr_db_for(
                stats.norm.isf(chance), sizes[prbs - 1] + 16, prbs * elements, 2
            )
            if needed_db + 3 <= faded_db:  # the subbands are unequal
                at_once = int(scenario.carrier_prbs / (prbs + control_prbs))
    arrivals, downlink = USERS * scenario.packets_per_frame, np.array(nr.timing.downlink)
    before = np.append(0, np.resize(downlink, 400).cumsum())
    first, ttis = np.arange(len(downlink))[:, None], np.arange(1, 100)
    can_go = at_once * (before[first + ttis + scenario.service_frames - 2] - before[first])
    overflow = stats.poisson.sf(can_go, arrivals * ttis).max()
    return arrivals <= at_once * downlink.mean() / 3 and overflow <= chance


def cell_with_room(at_sinr, rng, antennas, symbols, speed_m_per_s, max_loss, packets):
    while True:
        sinr_db, rate_per_s = rng.uniform(-5, 30), 10 ** rng.uniform(2.5, 3.3)
        keys = {
            "cell.antennas": antennas,
            "cell.bandwidth_mhz": int(rng.choice([20, 40, 100])),
            "nr.symbols": symbols,
            "nr.tdd": rng.choice([None, None, "DDDSU"]),
            "channel.min_speed_m_per_s": speed_m_per_s,
            "traffic.packet_bytes": int(rng.choice([20, 32, 100, 200])),
            "traffic.rate_per_s": rate_per_s,
            "qos.deadline_ms": rng.uniform(0.5, 4),
            "qos.max_loss": max_loss,
            "duration_s": packets / USERS / rate_per_s,
        }
        try:
            scenario = at_sinr(sinr_db, keys, USERS)
        except InputError:  # the deadline is too short
            continue
        if has_room(scenario, sinr_db):
            return scenario


@pytest.mark.parametrize("seed", range(8))
def test_it_meets_the_target_wherever_the_cell_has_room(at_sinr, seed):
    rng = np.random.default_rng(seed)
    antennas, symbols = [(1, 2), (2, 14), (4, 7), (8, 4)][seed % 4]
    speed_m_per_s = [1, 40, 3, 15, 40, 1, 15, 3][seed]
    max_loss = 10 ** rng.uniform(-4, -3)
    scenario = cell_with_room(
        at_sinr, rng, antennas, symbols, speed_m_per_s, max_loss, 50 / max_loss
    )
    users = simulate(scenario, Edf(scenario), seed).users
    assert users["late"].sum() + users["corrupted"].sum() <= max_loss * users["generated"].sum()
