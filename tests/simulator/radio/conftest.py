import math

import numpy as np
import pytest

from urllcsim.scenarios import load_scenario
from urllcsim.simulator import Allocation, GainAllocator


class Reserving(GainAllocator):
    """Gives the users so many PRBs in turn, at the power that each PRB has under a scheduler."""

    def __init__(self, scenario, prbs):
        super().__init__(scenario)
        self.prbs = np.array(prbs, float)

    def allocate(self, gain):
        cell, share = (
            self.scenario.cell,
            np.resize(self.prbs, len(gain)) / self.scenario.carrier_prbs,
        )
        share /= max(1, share.sum())
        return Allocation(share * cell.band_hz, share * cell.max_power_w)


@pytest.fixture(scope="session")
def reserving():
    return Reserving


@pytest.fixture(scope="session")
def at_sinr():
    """An NR cell of one antenna, whose users' PRBs have this mean SINR."""

    def scenario(sinr_db, keys, users=1):
        keys = {"cell.antennas": 1, "users.distances_m": [100] * users} | keys
        band_hz = load_scenario("nr-road", keys).cell.band_hz
        power_dbm = sinr_db + (35.3 + 2 * 37.6) - 173 + 10 * math.log10(band_hz)
        return load_scenario("nr-road", keys | {"cell.max_power_dbm": float(power_dbm)})

    return scenario
