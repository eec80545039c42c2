"""The weighted draws of a probe's fading, against the law that they stand for."""

import numpy as np
import pytest
from scipy import stats

from urllcsim.simulator.channel import FadingLaw
from urllcsim.simulator.estimation.fades import draw_fades, mixture_for


@pytest.mark.parametrize("antennas", [1, 4])
def test_the_weights_give_the_chance_of_a_deep_fade(antennas):
    # A report and two transmissions, so close that the last is nearly fixed by the others.
    instants = np.array([0.0, 0.05, 0.051])
    scattering = np.linalg.cholesky(np.exp(-((instants - instants[:, None]) ** 2)))
    mixture, plans = mixture_for(FadingLaw(antennas), 4), np.array([[0, 1, 2]])
    fading, weights = draw_fades(mixture, scattering, plans, 40_000, 1)
    assert weights.mean() == pytest.approx(1, rel=0.05)
    is_deep = fading[:, 1].sum(axis=1) < stats.gamma(4 * antennas).ppf(1e-7)
    assert (weights * is_deep).mean() == pytest.approx(1e-7, rel=0.25)
