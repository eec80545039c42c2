"""NR's grid and times, against figures worked by hand and a walk along the symbols."""

import itertools
import re
from fractions import Fraction

import pytest

from urllcsim.scenarios import InputError, load_scenario


def nr(deadline_ms=20, timing="continuous", mhz=50, **keys):
    tables = {"qos.deadline_ms": deadline_ms, "traffic.timing": timing, "cell.bandwidth_mhz": mhz}
    return load_scenario("road", tables | {"nr": keys})


@pytest.mark.parametrize(
    ("khz", "mhz", "prbs"),
    [
        (15, 5, 25),
        (15, 50, 270),
        (30, 20, 51),
        (30, 35, 92),
        (30, 20.3, 51),
        (30, 20.4, 52),
        (30, 100, 273),
        (60, 10, 11),
        (60, 150, 199),
        (120, 400, 264),
    ],
)
def test_a_carrier_has_the_standards_prbs_and_a_straight_line_between(khz, mhz, prbs):
    scenario = nr(mhz=mhz, subcarrier_khz=khz)
    assert (scenario.carrier_prbs, scenario.cell.band_hz) == (prbs, prbs * 12e3 * khz)
    assert scenario.cell.resource_block_hz == 0


@pytest.mark.parametrize(
    ("symbols", "overhead", "elements"), [(2, 0.25, 18), (7, 0.3, 58), (14, 0, 168), (2, 0.9, 2)]
)
def test_the_frame_is_a_tti_whose_prb_has_whole_elements(symbols, overhead, elements):
    scenario = nr(symbols=symbols, overhead=overhead)
    assert scenario.nr.elements_per_prb == elements
    assert scenario.frame.data_s * scenario.nr.prb_hz == pytest.approx(elements, rel=1e-14)
    assert scenario.frames == 10 * 28_000 // symbols


@pytest.mark.parametrize(("khz", "mean_ms"), [(15, 0.5), (30, 0.286), (60, 0.232), (120, 0.277)])
def test_processing_and_one_and_a_half_ttis_are_a_lone_users_mean_latency(khz, mean_ms):
    scenario = nr(subcarrier_khz=khz)
    assert round((scenario.processing_frames + 1.5) * scenario.frame.duration_ms, 3) == mean_ms


@pytest.mark.parametrize(
    ("keys", "ttis"),
    [
        ({}, 7),  # 2 + 4.5 + 1 + 5.5 = 13 symbols
        ({"symbols": 14}, 2),
        ({"symbols": 4, "capability": 1}, 7),  # 4 + 10 + 1 + 12 = 27
        ({"symbols": 7, "subcarrier_khz": 60}, 4),  # 7 + 9 + 1 + 11 = 28, which just fits
    ],
)
def test_under_fdd_a_block_goes_again_after_decoding_feedback_and_preparing(keys, ttis):
    assert nr(**keys).nr.timing == ((True,), (ttis,))


def test_under_dddsu_feedback_waits_for_the_uplink_and_the_block_for_the_downlink():
    """Of 70 symbols, 0 to 51 are downlink and 54 to 69 uplink."""
    downlink, after = nr(tdd="DDDSU").nr.timing
    assert downlink == (True,) * 26 + (False,) * 9
    assert after[:26] == tuple(35 - tti for tti in range(26))


def test_a_block_that_just_misses_the_uplink_waits_a_whole_pattern():
    downlink, after = nr(tdd="SD", symbols=2).nr.timing  # uplink in symbols 12 and 13 of 28
    assert downlink == (True,) * 5 + (False,) * 2 + (True,) * 7
    # TTI 3 is decoded at 12.5, fed back in 13 and prepared at 19.5. TTI 4 waits for symbol 40.
    assert after[:5] == (10, 9, 8, 7, 20)


def test_ttis_that_cross_slots_repeat_only_after_two_patterns():
    downlink, after = nr(tdd="DDDSU", symbols=4).nr.timing
    assert downlink == (True,) * 13 + (False,) * 5 + (True,) * 12 + (False,) * 5
    assert (after[0], after[12], after[18], after[29]) == (18, 6, 17, 6)


@pytest.mark.parametrize(
    ("keys", "service", "slack", "ready", "aligned_wait"),
    [
        ({}, 11, 0.5, 1.375, 0.625),  # (28 - 5) / 2 symbols
        ({"timing": "frame-aligned"}, 10, 1.5, 1.375, 0.625),
        ({"symbols": 7}, 3, 2 / 7, 11 / 28, 17 / 28),
        ({"subcarrier_khz": 15}, 5, 0, 1.25, 0.75),  # (14 - 4) / 2
    ],
)
def test_one_millisecond_divides_into_service_and_slack(keys, service, slack, ready, aligned_wait):
    scenario = nr(1, **keys)
    assert (scenario.service_frames, scenario.slack_frames) == (service, slack)
    assert (scenario.ready_frames, scenario.aligned_wait_frames) == (ready, aligned_wait)


def test_the_ideal_link_has_whole_frames():
    ideal = load_scenario("road")
    assert (ideal.processing_frames, ideal.ready_frames, ideal.slack_frames) == (1, 0, 0)
    assert (ideal.latency_steps, ideal.latency_bins, ideal.subbands) == (1, 8, 1)


def slowest_ms(keys, aligned):
    """Arrive at every instant that can be the worst, and walk to the first downlink TTI."""
    slots = {"D": "D" * 14, "S": "D" * 10 + "GGUU", "U": "U" * 14}
    symbols, line = keys.symbols, "".join(slots[slot] for slot in keys.tdd or "D") * 4
    starts = [at for at in range(0, len(line), symbols) if line[at : at + symbols] == "D" * symbols]
    quarters = range(0, 2 * len(line), 4 * symbols if aligned else 1)
    arrivals = [Fraction(n, 4) + (0 if aligned else Fraction(1, 10**6)) for n in quarters]
    sent = [min(s for s in [*starts, 10**6] if s >= at + keys.n2_symbols / 2) for at in arrivals]
    waits = [start - at for start, at in zip(sent, arrivals, strict=True)]
    return (max(waits) + symbols + keys.n1_symbols / 2) * 15 / 14 / keys.subcarrier_khz


@pytest.mark.parametrize(
    ("tdd", "symbols", "timing"),
    list(itertools.product([None, "DDDSU", "DSUUD"], [2, 4, 14], ["continuous", "frame-aligned"])),
)
def test_the_least_deadline_named_is_the_slowest_arrivals_and_works(tdd, symbols, timing):
    keys = {"tdd": tdd, "symbols": symbols, "timing": timing}
    with pytest.raises(InputError, match="too short") as refusal:
        nr(0.01, **keys)
    least_ms = float(re.search(r"at least ([\d.]+)", str(refusal.value))[1])
    slowest = slowest_ms(nr(least_ms, **keys).nr, timing == "frame-aligned")
    assert slowest <= least_ms < slowest + 0.0011
    with pytest.raises(InputError, match="too short"):
        nr(least_ms - 0.001, **keys)


def test_a_deadline_that_a_shorter_tti_meets_names_the_longest_such():
    with pytest.raises(InputError, match=r"at least 1\.179, or set nr.symbols = 7$"):
        nr(1, symbols=14)
    with pytest.raises(InputError, match=r"at least 2\.179$"):
        nr(0.9, symbols=14, tdd="DDDSU")


@pytest.mark.parametrize(
    ("deadline_ms", "symbols", "steps", "bins"),
    [(1, 2, 32, 337), (1, 7, 112, 257), (10, 2, 2, 274), (10, 7, 7, 269), (100, 2, 1, 1398)],
)
def test_latency_bins_are_the_finest_that_fit(deadline_ms, symbols, steps, bins):
    scenario = nr(deadline_ms, symbols=symbols)
    assert (scenario.latency_steps, scenario.latency_bins) == (steps, bins)


def test_all_classes_have_the_bins_of_the_longest_deadline():
    keys = {"classes.slow.qos.deadline_ms": 10, "classes.fast.share": 1}
    scenario = load_scenario("nr-road", keys)
    assert scenario.latency_steps == 2
    assert [scenario.latency_bins_of(own) for own in scenario.by_class().values()] == [274, 22]
