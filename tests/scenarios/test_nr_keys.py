"""Selecting the NR link: what it fills in, what it refuses, and how such a scenario travels."""

import json
import pickle
import tomllib

import pytest

from urllcsim.scenarios import InputError, Scenario, load_scenario, presets, to_toml
from urllcsim.scenarios.idle_keys import idle_keys

WAYS = {
    "loaded": load_scenario,
    "pickled": lambda scenario: pickle.loads(pickle.dumps(scenario)),
    "dumped": lambda scenario: Scenario.model_validate(scenario.model_dump()),
    "stored": lambda scenario: Scenario.model_validate(json.loads(scenario.model_dump_json())),
    "shown": lambda scenario: load_scenario(tomllib.loads(to_toml(scenario))),
}


def test_an_empty_table_selects_nr_and_its_defaults(tmp_path):
    (tmp_path / "a.toml").write_text("[NR]\n")
    scenario = load_scenario(tmp_path / "a.toml")
    assert scenario.link_name == "NR link, 30 kHz, 2 symbols, FDD, 51 PRBs"
    assert (scenario.channel.fading, scenario.subbands) == ("correlated", 4)
    assert load_scenario("road").link_name == "ideal link"
    assert load_scenario(scenario, {"nr": None, "name": "road"}) == load_scenario("road")


def test_keys_and_choices_may_be_in_any_case():
    keys = {"NR.TDD": "dddsu", "nr.CSI": "Perfect", "nr.mcs": "ADAPTIVE", "nr.target_bler": "Auto"}
    plain = {"nr.tdd": "DDDSU", "nr.csi": "perfect"}
    assert load_scenario("road", keys) == load_scenario("road", plain)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("preset", ["nr-road", "nr-factory", "factory"])
def test_a_scenario_travels_unchanged_and_follows_overrides(preset, way):
    scenario = load_scenario(preset, {"nr.tdd": "DDSU", "qos.deadline_ms": 5})
    again = WAYS[way](scenario)
    assert again == scenario and again.by_class() == scenario.by_class()
    keys = {"nr.subcarrier_khz": 60, "nr.symbols": 7, "cell.bandwidth_mhz": 30}
    for own in load_scenario(again, keys).by_class().values():
        assert (own.frame.duration_ms, own.cell.band_hz) == (0.125, 38 * 720e3)
    assert "frame" not in scenario.model_dump()


@pytest.mark.parametrize("preset", presets())
def test_any_preset_goes_on_nr_whether_or_not_it_was_loaded(preset):
    ideal, keys = load_scenario(preset), {"nr.symbols": 2}
    assert load_scenario(ideal, keys) == load_scenario(preset, keys)
    assert ideal == load_scenario(preset)


def test_a_file_that_show_printed_goes_on_nr_and_given_fading_stays():
    shown = tomllib.loads(to_toml(load_scenario("road"))) | {"name": "nr-road", "nr": {}}
    assert load_scenario(shown) == load_scenario("nr-road")
    given = load_scenario("road", {"channel.fading": "independent"})
    assert load_scenario(given, {"nr.symbols": 4}).channel.fading == "independent"


def test_the_capability_follows_the_spacing():
    fast = load_scenario(
        load_scenario("nr-road"), {"nr.subcarrier_khz": 120, "cell.bandwidth_mhz": 50}
    )
    assert (fast.nr.n1_symbols, fast.nr.n2_symbols) == (20, 36)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"frame.duration_ms": 0.2}, "frame.duration_ms does not go with .*nr.symbols"),
        ({"frame.data_ms": 0.02}, "set nr.overhead"),
        ({"qos.decoding_ms": 0}, "set nr.capability"),
        ({"cell.resource_block_khz": 360}, "set nr.subcarrier_khz"),
        ({"qos.errors": "per-packet"}, "qos.errors does not go with"),
        ({"qos.design_loss": 1e-6}, "set nr.target_bler"),
        ({"classes.a.qos.design_loss": 1e-6}, "class a: .*set nr.target_bler"),
        ({"classes.a.qos.deadline_ms": 0.2}, r"class a: .*at least 0\.322"),
        ({"cell.bandwidth_mhz": 2}, "5 to 100 MHz, not 2; set cell.bandwidth_mhz = 5$"),
        ({"cell.bandwidth_mhz": 150}, "= 100 or nr.subcarrier_khz = 60"),
        ({"nr.subcarrier_khz": 120}, "set cell.bandwidth_mhz = 50"),
        ({"nr.subcarrier_khz": 120, "nr.capability": 2}, "set it to 1"),
        ({"nr.symbols": 3}, "nr.symbols = 3: should be 2, 4, 7 or 14"),
        ({"nr.capability": True}, "should be a number"),
        ({"nr.mcs": 29}, "nr.mcs = 29: .* 28"),
        ({"nr.mcs": "adaptve"}, "nr.mcs = 'adaptve': .*'adaptive'"),
        ({"nr.mcs": 28, "nr.mcs_table": 2}, "ends at 27"),
        ({"nr.target_bler": 0.6}, r"nr.target_bler = 0\.6: .* 0\.5"),
        ({"nr.max_transmissions": 9}, "nr.max_transmissions = 9"),
        ({"nr.csi_delay_ms": 501}, "at most 500,"),
        ({"nr.csi_period_ms": 0, "nr.csi_delay_ms": 8}, r"at most 7\.142,"),
        ({"nr.tdd": "FDD"}, "leave it out for FDD"),
        ({"nr.tdd": "DDD"}, "no uplink symbol"),
        ({"nr.tdd": "DS", "nr.special": [12, 2, 0]}, "no uplink symbol"),
        ({"nr.tdd": "SU", "nr.symbols": 14}, "no downlink TTI"),
        ({"nr.tdd": "D" * 80 + "U"}, "81 slots"),
        ({"nr.special": [10, 2, 3]}, "add up to 14"),
        ({"channel.subbands": 12, "cell.bandwidth_mhz": 5}, "at most 11"),
        ({"channel.subbands": 2, "nr": None}, "needs the NR link"),
        ({"users.count": 10_000, "qos.deadline_ms": 10}, "the limit is 1,000,000"),
        ({"nr.symbol": 4}, "nr.symbols"),
        ({"cell.tdd": "DSU"}, "nr.tdd"),
        ({"nr": True}, r"should be a table, \[nr\]"),
    ],
)
def test_what_is_refused_says_why_and_what_works(keys, message):
    with pytest.raises(InputError, match=message):
        load_scenario("nr-road", keys)


def test_a_files_own_frame_is_refused_where_a_presets_is_dropped(tmp_path):
    (tmp_path / "a.toml").write_text('base = "factory"\n[nr]\n')
    assert load_scenario(tmp_path / "a.toml").frame.duration_ms == 1 / 14
    (tmp_path / "b.toml").write_text("[frame]\nduration_ms = 0.25\n")
    with pytest.raises(InputError, match="does not go with"):
        load_scenario(tmp_path / "b.toml", {"nr.symbols": 2})


def test_an_override_of_an_ideal_key_with_its_default_gets_a_warning(monkeypatch):
    monkeypatch.setattr("urllcsim.scenarios.loading.say_once", (said := []).append)
    load_scenario("nr-road", {"qos.decoding_ms": 0.1})
    assert said == ["qos.decoding_ms has no effect beside [nr]; set nr.capability."]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"nr.special": [6, 4, 4]}, {"nr.tdd": "DU"}),
        ({"nr.csi_delay_ms": 1}, {"nr.csi": "perfect"}),
        ({"nr.target_bler": 0.1}, {"nr.mcs": 3}),
        ({"channel.subbands": 2}, {"channel.fading": "none"}),
        ({"users.roads_m": [9]}, {"users.placement": "area"}),
        ({"users.placement": "area"}, {"users.entries_per_s": 1}),
    ],
)
def test_a_key_is_idle_only_beside_what_makes_it_so(keys, cause):
    scenario = load_scenario("nr-road", keys | {"nr.tdd": "DSU", "qos.deadline_ms": 5})
    assert not dict(idle_keys(scenario))
    assert list(dict(idle_keys(load_scenario(scenario, cause)))) == list(keys)


@pytest.mark.parametrize("preset", ["road", "nr-road"])
def test_a_noise_figure_takes_the_place_of_the_density(preset):
    scenario = load_scenario(load_scenario(preset), {"cell.noise_figure_db": 4})
    assert scenario.cell.noise_w_per_hz == pytest.approx(1e-20, rel=1e-12, abs=0)
    assert all(way(scenario) == scenario for way in WAYS.values())
    assert load_scenario(scenario, {"cell.noise_dbm_per_hz": -173}) == load_scenario(preset)
    with pytest.raises(InputError, match="exclude each other"):
        load_scenario(preset, {"cell.noise_figure_db": 4, "cell.noise_dbm_per_hz": -170})
