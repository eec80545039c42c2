from itertools import pairwise

import numpy as np
import pytest

from urllcsim.allocators.schedulers import Edf
from urllcsim.scenarios import load_scenario
from urllcsim.simulator import Simulation
from urllcsim.simulator.channel.csi_reports import CsiReports

# A TTI lasts 1 / 14 ms. Each case has its keys, and its period and delay in TTIs.
CASES = [
    ({}, 70, 28),
    ({"nr.csi": "measured"}, 70, 28),
    ({"nr.csi": "perfect"}, 1, 0),
    ({"nr.csi_period_ms": 0.5, "nr.csi_delay_ms": 0}, 7, 0),
    ({"nr.csi_period_ms": 0.5, "nr.csi_delay_ms": 1}, 7, 14),
    ({"nr.csi_period_ms": 0.3, "nr.csi_delay_ms": 2.6}, 5, 37),
    ({"nr.csi_period_ms": 0, "nr.csi_delay_ms": 0.5}, 1, 7),
]


def measured_in(frame, join_frame, period, delay):
    """The frame whose fading the station knows."""
    reports = [at for at in range(0, frame + 1, period) if join_frame <= at <= frame - delay]
    return max(reports, default=join_frame)


@pytest.mark.parametrize("join_frame", [0, 33, 140])
@pytest.mark.parametrize(("keys", "period", "delay"), CASES)
def test_the_latest_report_to_arrive_holds_however_frames_are_cut(keys, period, delay, join_frame):
    reports, rng = CsiReports(load_scenario("nr-road", keys)), np.random.default_rng(0)
    fading = rng.random((2 * 4, 500))
    for cuts in 0, 5, 60, 499 - join_frame:
        state = [np.zeros(2, dtype) for dtype in reports.state]
        inner = rng.choice(np.arange(join_frame + 1, 500), cuts, replace=False)
        edges = [join_frame, *np.sort(inner).tolist(), 500]
        for first, stop in pairwise(edges):
            holding = reports.holding(fading[:, first:stop].copy(), first, state)
            frames = np.arange(first, stop)
            columns = (frames - delay) // period - (first - delay) // period
            expected = [measured_in(frame, join_frame, period, delay) for frame in frames]
            assert (holding[:, columns] == fading[:, expected]).all()


def shown(keys):
    """By user's id and frame, the subbands and the fading that an allocator is shown."""
    users = {"users.steps": [[0, 1], [0.0023, 3], [0.006, 1], [0.008, 2]], "duration_s": 0.015}
    scenario = load_scenario("nr-road", users | {"cell.antennas": 1} | keys)
    simulation, seen = Simulation(scenario, Edf(scenario)), {}
    while frame := simulation.observe():
        for user, csi, fading in zip(frame.user_id, frame.csi, frame.fading, strict=True):
            assert fading == pytest.approx(csi["subbands"][:4].mean())
            seen.setdefault(user, {})[frame.index] = csi["subbands"][:4].tolist()
        simulation.advance(1)
    return seen


@pytest.mark.parametrize(("keys", "period", "delay"), [CASES[0], *CASES[-2:]])
def test_an_allocator_sees_old_fading_where_perfect_csi_shows_the_present(keys, period, delay):
    true, reported = shown({"nr.csi": "perfect"}), shown(keys)
    assert len(true) == 4
    for user, fading in true.items():
        assert len(set(map(tuple, fading.values()))) == len(fading)
        expected = {at: fading[measured_in(at, min(fading), period, delay)] for at in fading}
        assert reported[user] == expected
