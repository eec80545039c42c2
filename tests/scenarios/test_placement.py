"""Users who stand anywhere in the cell, or at given points."""

import numpy as np
import pytest
from scipy import stats

from urllcsim.scenarios import InputError, load_scenario, visits


def points_m(preset, keys):
    return np.array([(v.x_m[0], v.y_m[0]) for v in visits(load_scenario(preset, keys), 1)])


def test_users_over_an_area_are_uniform_in_the_disc_wherever_the_road_is():
    keys = {"users.placement": "area", "cell.radius_m": 30}
    x_m, y_m = points_m("road", keys | {"users.count": 5000}).T
    assert stats.kstest((x_m**2 + y_m**2) / 30**2, "uniform").pvalue > 1e-3
    assert stats.kstest(np.arctan2(y_m, x_m) / np.pi, "uniform", (-1, 2)).pvalue > 1e-3
    first = points_m("road", keys | {"users.steps": [[0, 2], [1, 5]]})
    assert first.tolist() == np.c_[x_m, y_m][:5].tolist()


def test_users_stand_at_their_points_which_must_be_in_the_cell():
    given = [[-30, 40], [9, 0]]
    assert points_m("nr-factory", {"users.positions_m": given}).tolist() == given
    with pytest.raises(InputError, match=r"\[40.0, 40.0\], 56.5685 m .* cell.radius_m = 50"):
        load_scenario("nr-factory", {"users.positions_m": [[40, 40]]})
    with pytest.raises(InputError, match="exclude each other"):
        load_scenario("road", {"users.positions_m": given, "users.count": 2})
