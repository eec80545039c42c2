"""Latencies on the NR link, worked by hand. Times are in symbols, and nothing fades."""

import numpy as np
import pytest

from urllcsim.allocators.schedulers import Edf
from urllcsim.simulator import simulate

LONE = {
    "channel.fading": "none",
    "nr.mcs": 14,
    "nr.control": False,
    "traffic.packet_bytes": 100,
}
SILENT = {"traffic.rate_per_s": 1e-3, "duration_s": 0.02}
SLOTS = {"nr.symbols": 14, "qos.deadline_ms": 2}
DDDSU = {"nr.tdd": "DDDSU", "qos.deadline_ms": 4}

# Such a block all but surely fails at 1.3 dB, and is decoded at twice that SINR.
SINR_DB_BY_TRANSMISSIONS = {1: 20, 2: 1.3}


def latencies(run):
    """The packets delivered after each number of symbols."""
    seen = run.latency[run.latency["packets"] > 0]
    symbols = (seen["latency_ms"] / run.scenario.nr.symbol_ms).round(6)
    return dict(zip(symbols, seen["packets"], strict=True))


def injecting(tti, packets=1):
    def process(cell):
        yield cell.env.timeout(tti)
        cell.inject(0, packets)

    return {"processes": [process]}


# An injected packet is ready as its TTI starts, so it arrived N2 / 2 before. Its latency is
# (N1 + N2) / 2, which is 4, 5 and 10 at 15, 30 and 60 kHz, plus the time from then until the end of
# its last TTI. DDDSU has the downlink symbols 0 to 51, a guard, and the uplink symbols 54 to 69.
TIMELINES = [
    # Sent 0-2. Decoding, feedback and preparing take 4.5 + 1 + 5.5, until 13. Again 14-16.
    ({}, 0, 7, 21),
    # Sent 0-2. They take 3 + 1 + 5, until 11. Again 12-14.
    ({"nr.subcarrier_khz": 15, "qos.deadline_ms": 2}, 0, 6, 18),
    # Sent 0-2. They take 9 + 1 + 11, until 23. Again 24-26.
    ({"nr.subcarrier_khz": 60, "cell.bandwidth_mhz": 40}, 0, 12, 36),
    # N1 is 10 and N2 is 12. Sent 0-2, and they take until 25. Again 26-28.
    ({"nr.capability": 1, "qos.deadline_ms": 2}, 0, 13, 39),
    # Sent 0-14, and they take until 25. Again 28-42.
    (SLOTS, 0, 19, 47),
    # Sent 0-2, feedback 54-55, prepared at 60.5. Again 70-72.
    (DDDSU, 0, 7, 77),
    # Sent 50-52, decoded at 56.5, feedback 57-58, prepared at 63.5. Again 70-72.
    (DDDSU, 25, 7, 27),
    # Ready at 52, in the guard. Sent 70-72, feedback 124-125. Again 140-142.
    (DDDSU, 26, 25, 95),
    # Sent 50-52, decoded at 61, feedback 61-62, prepared at 73. Again 74-76.
    (DDDSU | {"nr.subcarrier_khz": 60, "cell.bandwidth_mhz": 40}, 25, 12, 36),
    # Ready at 42, but the S slot is not all downlink. Sent 70-84, feedback 124-125. Again 140-154.
    (SLOTS | DDDSU | {"qos.deadline_ms": 4.5}, 3, 47, 117),
]


@pytest.mark.parametrize("reserved", [False, True])
@pytest.mark.parametrize(("keys", "tti", "once", "twice"), TIMELINES)
def test_an_injected_packet_follows_its_timeline(
    at_sinr, reserving, keys, tti, once, twice, reserved
):
    for transmissions, latency in (1, once), (2, twice):
        scenario = at_sinr(SINR_DB_BY_TRANSMISSIONS[transmissions], LONE | SILENT | keys)
        allocator = reserving(scenario, [scenario.carrier_prbs]) if reserved else Edf(scenario)
        run = simulate(scenario, allocator, **injecting(tti))
        assert latencies(run) == {latency: 1}
        sent = run.users.loc[0, ["blocks", "failed_blocks", "retransmissions"]]
        assert sent.tolist() == [1, transmissions - 1, transmissions - 1]


@pytest.mark.parametrize(
    ("keys", "fate"),
    [
        ({"qos.deadline_ms": 0.75}, "delivered"),  # 21 symbols
        ({"qos.deadline_ms": 0.7499}, "corrupted"),
        ({"nr.max_transmissions": 1}, "corrupted"),
    ],
)
def test_a_block_goes_again_only_if_it_may_and_can_be_in_time(at_sinr, keys, fate):
    scenario = at_sinr(SINR_DB_BY_TRANSMISSIONS[2], LONE | SILENT | keys)
    user = simulate(scenario, Edf(scenario), **injecting(3)).users.loc[0]
    assert (user[fate], user["retransmissions"]) == (1, fate == "delivered")


def test_a_retransmission_goes_ahead_of_a_new_block(at_sinr):
    # The first packet is sent 0-2 and 14-16, in 37 of the 51 PRBs. The second is ready at 14, and
    # so is cut in two: 14-16 and 16-18, and again 28-30 and 30-32.
    scenario = at_sinr(SINR_DB_BY_TRANSMISSIONS[2], LONE | SILENT)
    processes = injecting(0)["processes"] + injecting(7)["processes"]
    assert latencies(simulate(scenario, Edf(scenario), processes=processes)) == {21: 1, 23: 1}


@pytest.mark.parametrize(("transmissions", "latency"), [(1, 8.25), (2, 22.25)])
def test_a_frame_aligned_packet_misses_two_ttis(at_sinr, transmissions, latency):
    # It arrives at 0 and is ready at 2.75. Sent 4-6 and again 18-20, and decoded 2.25 later.
    aligned = {"traffic.timing": "frame-aligned", "traffic.model": "periodic"}
    keys = LONE | aligned | {"traffic.rate_per_s": 100, "duration_s": 0.2}
    scenario = at_sinr(SINR_DB_BY_TRANSMISSIONS[transmissions], keys)
    assert list(latencies(simulate(scenario, Edf(scenario)))) == [latency]


@pytest.mark.parametrize(("khz", "mean_ms"), [(15, 0.5), (30, 0.2857), (60, 0.2321)])
def test_a_lone_users_mean_latency_is_processing_and_one_and_a_half_ttis(at_sinr, khz, mean_ms):
    scenario = at_sinr(30, {"channel.fading": "none", "nr.subcarrier_khz": khz})
    latency = simulate(scenario, Edf(scenario)).latency
    half_a_bin_ms = latency["latency_ms"].diff()[1] / 2  # a packet counts at its bin's upper end
    counted_ms = np.average(latency["latency_ms"], weights=latency["packets"]) - half_a_bin_ms
    deviation_ms = scenario.frame.duration_ms / np.sqrt(12 * latency["packets"].sum())
    assert counted_ms == pytest.approx(mean_ms, abs=4 * deviation_ms + 5e-5)


# In TTIs of 14 symbols, a packet that is sent twice takes 47 symbols, and first waits up to 14.
# The deadline is 56, so 9 in 14 are in time. Rounded to TTIs, all or none would be.


def test_poisson_packets_are_judged_from_their_own_instants(at_sinr):
    keys = LONE | SLOTS | {"traffic.rate_per_s": 500, "duration_s": 40}
    scenario = at_sinr(SINR_DB_BY_TRANSMISSIONS[2], keys)
    run = simulate(scenario, Edf(scenario))
    symbols, packets = zip(*latencies(run).items(), strict=True)
    each_symbol = np.bincount(np.ceil(symbols).astype(int) - 48, packets)
    one_in_14 = run.users.loc[0, "generated"] / 14
    assert each_symbol == pytest.approx([one_in_14] * 9, abs=4 * np.sqrt(one_in_14))
    assert run.users.loc[0, "corrupted"] == pytest.approx(5 * one_in_14, rel=0.04)


def test_periodic_packets_are_judged_from_their_own_instants(at_sinr):
    # A period of 141 symbols moves each packet one symbol further into its TTI.
    periodic = {"traffic.model": "periodic", "traffic.rate_per_s": 28_000 / 141}
    keys = LONE | SLOTS | periodic | {"duration_s": 10 * 14 * 141 / 28_000}
    scenario = at_sinr(SINR_DB_BY_TRANSMISSIONS[2], keys)
    run = simulate(scenario, Edf(scenario))
    symbols, packets = zip(*latencies(run).items(), strict=True)
    assert 47 < symbols[0] <= 48 and np.diff(symbols) == pytest.approx([1] * 8)
    assert packets == pytest.approx([10] * 9, abs=int(run.users.loc[0, "pending"]))
    assert run.users.loc[0, "corrupted"] == 50


def test_replayed_packets_keep_their_instants_and_sizes(at_sinr, tmp_path):
    # They wait 14, 10.5 and 3.5 symbols. A TTI holds 944 bytes, so the last takes two.
    path = tmp_path / "packets.csv"
    path.write_text("time_ms,bytes\n0,50\n10.125,900\n20.375,1000\n")
    replay = {"traffic.model": "replay", "traffic.file": path, "traffic.packet_bytes": None}
    scenario = at_sinr(20, LONE | SLOTS | replay | {"duration_s": 1})
    counted = latencies(simulate(scenario, Edf(scenario)))
    assert list(counted) == [19 + 10.5, 19 + 14, 19 + 14 + 3.5]
    assert np.ptp(list(counted.values())) <= 1
