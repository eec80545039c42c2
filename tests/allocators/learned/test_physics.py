"""Which scenarios share weights."""

import pytest

from urllcsim.allocators.learned.physics import differences, gain_physics_of, physics_of
from urllcsim.scenarios import load_scenario


@pytest.mark.parametrize("physics", [physics_of, gain_physics_of])
@pytest.mark.parametrize(
    ("preset", "keys", "same"),
    [
        ("road", {"nr.symbols": 2}, False),
        ("road", {"users.placement": "area"}, False),
        ("road", {"channel.fading": "none"}, False),
        ("road", {"cell.noise_figure_db": 9}, False),
        ("road", {"cell.noise_figure_db": 1}, True),
        ("nr-road", {"nr.mcs_table": 1}, False),
        ("nr-road", {"channel.subbands": 2}, False),
        ("nr-road", {"channel.subbands": 4, "nr.capability": 2}, True),
    ],
)
def test_weights_fit_both_ways_or_neither(physics, preset, keys, same):
    one, other = physics(load_scenario(preset)), physics(load_scenario(preset, keys))
    assert (not differences(one, other), not differences(other, one)) == (same, same)
