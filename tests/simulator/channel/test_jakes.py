import numpy as np
import pytest
from scipy import special, stats

from urllcsim.allocators.schedulers import Edf
from urllcsim.scenarios import InputError, load_scenario
from urllcsim.simulator import simulate
from urllcsim.simulator.channel import fading_model, knots
from urllcsim.simulator.numerics.model import Users

WAVELENGTH_M = 299_792_458 / 3.5e9


def correlated(keys=()):
    return fading_model(load_scenario("road", {"channel.fading": "correlated", **dict(keys)}))


def moving(count, speed_m_per_s):
    keys = np.random.default_rng(1).integers(2**63, size=count)
    return {"keys": keys, "speeds": np.full(count, float(speed_m_per_s))}


def drawn(model, users, frames, first_frame=0):
    fading = np.empty((len(users["keys"]), frames))
    state = users.setdefault("state", [np.zeros(len(fading), dtype) for dtype in model.state])
    model.draw(
        Users(np.arange(len(fading)), users["keys"], users["speeds"], state), first_frame, fading
    )
    return fading


@pytest.mark.parametrize(
    ("speed", "keys", "wavelengths_a_frame"),
    [
        (40, {}, 40e-4 / WAVELENGTH_M),
        (10, {"channel.carrier_ghz": 28, "cell.antennas": 1}, 8 * 10e-4 / WAVELENGTH_M),
        (0, {"channel.min_speed_m_per_s": 30, "cell.antennas": 2}, 30e-4 / WAVELENGTH_M),
    ],
)
def test_power_is_correlated_as_j0_squared_at_every_lag(speed, keys, wavelengths_a_frame):
    fading = drawn(correlated(keys), moving(16, speed), 2**17)
    spectrum = (abs(np.fft.rfft(fading - fading.mean())) ** 2).mean(axis=0)
    covariance = np.fft.irfft(spectrum)[:1000]
    expected = special.j0(2 * np.pi * wavelengths_a_frame * np.arange(1000)) ** 2
    np.testing.assert_allclose(covariance / covariance[0], expected, atol=0.025)


def test_interpolation_keeps_the_variance_and_the_direct_path():
    """With that the channel is Gaussian of unit power at every position, so no tail is off."""
    taps, weights = knots.filters()
    on_noise = np.array([np.convolve(row[::-1], taps[::-1]) for row in weights])
    np.testing.assert_allclose((on_noise**2).sum(axis=1), 1, rtol=1e-12)
    np.testing.assert_allclose(weights.sum(axis=1), 1, rtol=1e-12)


@pytest.mark.parametrize(("antennas", "k_db"), [(1, None), (4, None), (2, 10)])
def test_tails_are_those_of_the_law(antennas, k_db):
    model = correlated({"cell.antennas": antennas, "channel.rician_k_db": k_db})
    fading = drawn(model, moving(8, 500), 250_000)
    k = 0 if k_db is None else 10 ** (k_db / 10)
    law = stats.ncx2(2 * antennas, 2 * antennas * k, scale=0.5 / (1 + k))
    for tail in (0.3, 1e-2, 1e-4):
        slack = 5 / np.sqrt(tail * fading.size)
        assert (fading < law.ppf(tail)).mean() == pytest.approx(tail, rel=slack)
        assert (fading > law.isf(tail)).mean() == pytest.approx(tail, rel=slack)


@pytest.mark.parametrize(("antennas", "level"), [(1, 0.01), (8, 3.0)])
def test_deep_fades_come_as_often_as_rice_says(antennas, level):
    fading = drawn(correlated({"cell.antennas": antennas}), moving(16, 10), 250_000)
    crossings_per_s = ((fading[:, :-1] >= level) & (fading[:, 1:] < level)).mean() / 1e-4
    density = level ** (antennas - 0.5) * np.exp(-level) / special.gamma(antennas)
    assert crossings_per_s == pytest.approx(np.sqrt(2 * np.pi) * 10 / WAVELENGTH_M * density, 0.06)


def test_fading_depends_on_the_way_travelled_and_not_on_the_pieces():
    slow = drawn(correlated(), moving(3, 16), 6000)
    model, users = correlated(), moving(3, 16)
    first = [drawn(model, users, 7, frame) for frame in range(0, 2100, 7)]
    users["speeds"][:] = 32
    then = drawn(model, users, 1950, 2100)
    np.testing.assert_array_equal(np.hstack(first), slow[:, :2100])
    np.testing.assert_allclose(then, slow[:, 2100::2], rtol=1e-2)


def test_too_many_antennas_in_all_are_refused():
    keys = {"channel.fading": "correlated", "cell.antennas": 1024, "qos.design_loss": 1e-5}
    scenario = load_scenario("road", keys | {"users.count": 391})
    with pytest.raises(InputError, match="at most 390 users"):
        simulate(scenario, Edf(scenario))
