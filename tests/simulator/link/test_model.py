"""The step runs any link model: here one whose sender does not know the fading."""

import math
from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats

from urllcsim.scenarios import load_scenario
from urllcsim.simulator import Allocation, FrameAllocator, GainAllocator, radio, simulate
from urllcsim.simulator.numerics.compiling import with_methods

ASSUMED_FADING = 4.0


@with_methods
class OutageLink(NamedTuple):
    noise_w_per_hz: float
    resource_block_hz: float
    data_s: float

    def expected_nats(self, mean_sinr, fading):
        return math.log1p(mean_sinr * ASSUMED_FADING)

    def block_bits(self, bandwidth_hz, nats, q_inv):
        return self.data_s * bandwidth_hz * nats / math.log(2)

    def bandwidth_for(self, bits, nats, q_inv):
        return bits * math.log(2) / nats / self.data_s

    def block_error(self, target, bandwidth_hz, bits, sinr):
        return 1.0 * (bits > self.data_s * bandwidth_hz * math.log2(1 + sinr))


@pytest.mark.parametrize("kind", [GainAllocator, FrameAllocator])
def test_blocks_fail_as_often_as_the_fading_is_worse_than_the_sender_assumed(kind, monkeypatch):
    class Ample(kind):
        def allocate(self, shown):
            return Allocation(np.full(10, 2e7), np.ones(10))

    scenario = load_scenario("road", {"duration_s": 3})
    link = OutageLink(scenario.cell.noise_w_per_hz, 0.0, scenario.frame.data_s)
    monkeypatch.setattr(radio, "link_model", lambda scenario: link)
    users = simulate(scenario, Ample(scenario)).users.sum(numeric_only=True)
    outage = stats.gamma(scenario.cell.antennas).cdf(ASSUMED_FADING)
    assert users.corrupted / users.generated == pytest.approx(outage, rel=0.06)
