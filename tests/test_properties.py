"""What must hold in any valid scenario."""

import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from urllcsim.allocators import load_allocator
from urllcsim.allocators.schedulers import Edf, MaxWeight
from urllcsim.scenarios import load_scenario
from urllcsim.simulator import Allocation, Channel, GainAllocator, simulate

# Numbers, not "auto", and a loose target: each example then costs few chains and has losses.
PHYSICS = st.fixed_dictionaries(
    {
        "cell.antennas": st.sampled_from([1, 2, 8, 32]),
        "cell.max_power_dbm": st.floats(10, 46),
        "cell.radius_m": st.floats(60, 600),
        "traffic.rate_per_s": st.floats(300, 20_000),
        "traffic.packet_bytes": st.integers(4, 200),
        "traffic.timing": st.sampled_from(["continuous", "frame-aligned"]),
        "qos.deadline_ms": st.floats(0.3, 1.5),
        "qos.errors": st.sampled_from(["per-block", "per-packet"]),
        "qos.design_loss": st.floats(1e-3, 3e-2),
        "qos.max_loss": st.just(3e-2),
        "channel.rician_k_db": st.none() | st.just(6),
    }
)
USERS = st.one_of(
    st.fixed_dictionaries({"users.count": st.integers(1, 6)}),
    st.permutations([0, 2, 5]).map(
        lambda counts: {"users.steps": [[n / 70, count] for n, count in enumerate(counts)]}
    ),
    st.fixed_dictionaries(
        {"users.entries_per_s": st.floats(20, 100), "users.speed_m_per_s": st.just(1e4)}
    ),
)
OPTIONS = st.sampled_from(
    [
        {},
        {"traffic.model": "periodic", "traffic.jitter_ms": 0.3},
        {"traffic.model": "bursts", "traffic.on_ms": 2},
        {"channel.fading": "correlated", "channel.path_loss": "umi-nlos"},
        {"cell.resource_block_khz": 180, "control.delay_ms": 0.4},
        {"classes.a.share": 2, "classes.b.qos.deadline_ms": 0.9},
    ]
)
SEEDS = st.integers(0, 2**63 - 1)


@settings(max_examples=25)
@given(PHYSICS, USERS, OPTIONS, st.sampled_from(["optimum", "edf", "max-weight"]), SEEDS)
def test_both_paths_agree_and_no_packet_goes_missing(counts, physics, users, options, name, seed):
    scenario = load_scenario("road", physics | users | options | {"duration_s": 0.04})
    allocator = load_allocator(name, scenario)
    run = simulate(scenario, allocator, seed)
    ended = run.users[["delivered", "late", "corrupted", "abandoned", "pending"]].sum(axis=1)
    assert (run.users["generated"] == ended).all()
    assert counts(simulate(scenario, allocator, seed, every_frame=True)) == counts(run)


@settings(max_examples=40)
@given(PHYSICS, st.integers(1, 300), SEEDS)
def test_the_optimum_is_feasible_and_never_worse_than_equal_power(physics, users, seed):
    scenario = load_scenario("road", physics)
    gain = Channel(scenario).sample_gains(np.random.default_rng(seed), users)
    optimum = load_allocator("optimum", scenario)
    best, equal = optimum.allocate(gain), load_allocator("equal-power", scenario).allocate(gain)

    served = best.bandwidth_hz > 0
    assert best.power_w.sum() <= scenario.cell.max_power_w * (1 + 1e-9)
    needed_w = optimum.link.power_w(gain[served], best.bandwidth_hz[served])
    assert (best.power_w[served] >= needed_w * (1 - 1e-5)).all()
    assert served.sum() >= np.count_nonzero(equal.bandwidth_hz)
    if equal.bandwidth_hz.all():
        assert best.bandwidth_hz.sum() <= equal.bandwidth_hz.sum() * (1 + 1e-6)


@settings(max_examples=20)
@given(PHYSICS, SEEDS)
def test_counted_agrees_with_exact(physics, seed):
    scenario = load_scenario("road", physics | {"users.count": 2, "duration_s": 100})
    batches = simulate(scenario, load_allocator("optimum", scenario), seed).batches
    surplus = batches["late"] + batches["corrupted"] - batches["expected_lost"]
    allowed = 4.5 * surplus.std() * math.sqrt(len(surplus)) + 0.01 * batches["expected_lost"].sum()
    assert abs(surplus.sum()) < allowed


NR_CELLS = st.fixed_dictionaries(
    {
        "cell.antennas": st.just(1),
        "cell.max_power_dbm": st.floats(15, 46),
        "cell.bandwidth_mhz": st.floats(10, 50),
        "nr.subcarrier_khz": st.sampled_from([30, 60]),
        "nr.symbols": st.sampled_from([2, 14]),
        "nr.tdd": st.sampled_from([None, "DDSU", "DU"]),
        "nr.control": st.booleans(),
        "nr.mcs": st.just("adaptive") | st.integers(0, 28),
        "nr.target_bler": st.just("auto") | st.floats(1e-3, 0.5),
        "nr.max_transmissions": st.integers(1, 8),
        "channel.fading": st.sampled_from(["correlated", "independent", "none"]),
        "traffic.model": st.sampled_from(["poisson", "periodic", "bursts"]),
        "traffic.rate_per_s": st.floats(300, 20_000),
        "traffic.packet_bytes": st.integers(4, 200),
        "traffic.timing": st.sampled_from(["continuous", "frame-aligned"]),
        "qos.deadline_ms": st.floats(2.3, 5),
        "control.delay_ms": st.sampled_from([0, 0, 0.4]),
        # The latency table ends at each class's deadline, but is counted up to the longest.
        "classes.a.share": st.just(3),
        "classes.b.qos.deadline_ms": st.just(9),
    }
)


class EvenShares(GainAllocator):
    def allocate(self, gain):
        cell, share = self.scenario.cell, np.full(len(gain), 1 / len(gain))
        return Allocation(share * cell.band_hz / 3, share * cell.max_power_w)


@settings(max_examples=20)
@given(NR_CELLS, USERS, st.sampled_from([Edf, MaxWeight, EvenShares]), SEEDS)
def test_on_the_nr_link_no_packet_goes_missing_or_is_delivered_late(
    counts, cell, users, kind, seed
):
    scenario = load_scenario("nr-road", cell | users | {"duration_s": 0.04})
    run = simulate(scenario, kind(scenario), seed)
    ended = run.users[["delivered", "late", "corrupted", "abandoned", "pending"]]
    assert (run.users["generated"] == ended.sum(axis=1)).all() and (ended >= 0).all(axis=None)
    for name, own in scenario.by_class().items():
        in_time = (run.latency["class"] == name) & (
            run.latency["latency_ms"] <= own.qos.deadline_ms + 1e-9
        )
        delivered = run.users.loc[run.users["class"] == name, "delivered"]
        assert run.latency.loc[in_time, "packets"].sum() == delivered.sum()
    assert run.trace["bandwidth_peak_mhz"].max() * 1e6 <= scenario.cell.band_hz * (1 + 1e-9)
    assert counts(simulate(scenario, kind(scenario), seed, every_frame=True)) == counts(run)
