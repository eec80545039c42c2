import numpy as np
import pytest
from scipy import special, stats

from urllcsim.allocators import load_allocator
from urllcsim.scenarios import load_scenario
from urllcsim.simulator import Simulation, simulate
from urllcsim.simulator.channel import fading_model
from urllcsim.simulator.channel.subbands import SubbandFading
from urllcsim.simulator.numerics.model import Users

USERS, SUBBANDS = 4000, 3


def drawn(keys, pieces, speed_m_per_s=0.0, users=slice(None)):
    """By user, subband and frame."""
    scenario = load_scenario("nr-road", {"channel.subbands": SUBBANDS} | keys)
    model = SubbandFading(scenario, fading_model(scenario))
    user_keys = np.random.default_rng(0).integers(2**63, size=USERS)[users].copy()
    count = len(user_keys)
    own = Users(np.arange(count), user_keys, np.ones(count) * speed_m_per_s, model.new_state(count))
    parts = [np.empty((count * SUBBANDS, frames)) for frames in pieces]
    for first, part in zip(np.cumsum([0, *pieces]).tolist(), parts, strict=False):
        model.draw(own, first, part)
    return np.hstack(parts).reshape(count, SUBBANDS, -1)


@pytest.mark.parametrize("fading", ["independent", "correlated"])
@pytest.mark.parametrize(
    ("keys", "law"),
    [
        ({"cell.antennas": 1}, stats.expon()),
        ({"cell.antennas": 4}, stats.gamma(4)),
        ({"cell.antennas": 1, "channel.rician_k_db": 10}, stats.ncx2(2, 20, scale=1 / 22)),
    ],
)
def test_each_subband_has_the_whole_law_and_is_independent_of_the_others(fading, keys, law):
    gains = drawn(keys | {"channel.fading": fading}, [3])[..., -1]
    assert all(stats.kstest(own, law.cdf).pvalue > 1e-4 for own in gains.T)
    with_next_user = np.hstack([gains[:-1], gains[1:]])
    assert np.corrcoef(with_next_user.T) == pytest.approx(np.eye(6), abs=4.5 / np.sqrt(USERS))


def test_each_subband_fades_at_its_users_speed():
    speeds = np.resize([5.0, 40.0], USERS)
    gains = drawn({"cell.antennas": 4}, [8], speeds)
    for speed in 5, 40:
        wavelengths = speed * 0.5e-3 * 3.5e9 / 3e8  # in 7 TTIs
        for own in gains[speeds == speed].swapaxes(0, 1):
            correlation = np.corrcoef(own[:, 0], own[:, 7])[0, 1]
            assert correlation == pytest.approx(special.j0(2 * np.pi * wavelengths) ** 2, abs=0.08)


@pytest.mark.parametrize("fading", ["independent", "correlated"])
def test_a_users_subbands_depend_neither_on_cuts_nor_on_other_users(fading):
    keys = {"cell.antennas": 2, "channel.fading": fading}
    whole = drawn(keys, [60], 30.0, slice(5))
    assert (drawn(keys, [1, 22, 37], 30.0, slice(3, 5)) == whole[3:]).all()


@pytest.mark.parametrize("preset", ["road", "nr-road"])
def test_without_fading_the_antennas_give_their_array_gain_alone(preset):
    scenario = load_scenario(preset, {"channel.fading": "none", "cell.antennas": 4})
    simulation = Simulation(scenario, load_allocator("edf", scenario))
    for _ in range(3):
        assert simulation.observe().fading == pytest.approx([4] * 10)
        simulation.advance(50)


@pytest.mark.parametrize("name", ["optimum", "edf"])
def test_without_fading_the_ideal_link_meets_its_target_in_less_band(name):
    keys = {"qos.max_loss": 1e-3, "cell.antennas": 2, "duration_s": 20}
    fading, still = (
        simulate(scenario, load_allocator(name, scenario)).users.sum(numeric_only=True)
        for scenario in (
            load_scenario("road", keys | {"channel.fading": fading})
            for fading in ("independent", "none")
        )
    )
    lost = int(still["late"] + still["corrupted"])
    assert lost and stats.binomtest(lost, int(still["generated"]), 1e-3, "greater").pvalue > 1e-4
    assert still["bandwidth_hz_frames"] < fading["bandwidth_hz_frames"]
