"""The link's compiled methods, against plain and slow versions."""

import math

import numba
import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from urllcsim.scenarios import load_scenario
from urllcsim.simulator.link.nr import CSI, MCS_TABLES, nr_link, sinr_db_for, transport_block_bits

ELEMENTS = 18
lean = numba.njit(_nrt=False)
choose = lean(lambda link, csi, *given: link.choose(csi[0], *given))
control_prbs = lean(lambda link, csi, sinr: link.control_prbs(csi[0], sinr))
transport_bits = lean(lambda link, mcs, prbs: link.transport_bits(mcs, prbs))
effective_sinr = lean(lambda link, *given: link.effective_sinr(*given))
error_at = lean(lambda link, mcs, prbs, sinr: link.error_at(mcs, prbs, sinr))


def link_with(reserved=False, **nr):
    """Only "auto" looks at the fading's law, so these tests spare themselves its tables."""
    keys = {f"nr.{key}": value for key, value in ({"symbols": 2} | nr).items()}
    link = nr_link(load_scenario("road", keys | {"channel.fading": "none"}), reserved)
    return link._replace(subbands=4)


def report(subbands=(1, 1, 1, 1), **fields):
    csi = np.zeros(1, CSI)
    csi["subbands"][0, :4] = np.sort(subbands)
    usual = {"transmissions": 1, "log_loss_budget": math.log(5e-6), "packet_bits": 256}
    for name, value in (usual | fields).items():
        csi[name] = value
    return csi


def plain_eesm(mcs, prbs, start, sinr, fading):
    sinrs = sinr * fading[(start + np.arange(prbs)) % len(fading)]
    return -mcs.eesm_beta * (logsumexp(-sinrs / mcs.eesm_beta) - math.log(prbs))


def plain_sinr(mcs, prbs, q_inv):
    bits = transport_block_bits(mcs, prbs, ELEMENTS)
    bits = bits + (16 if bits <= 3824 else 24)
    if bits > 0.95 * prbs * ELEMENTS * mcs.modulation_bits:
        return math.inf
    return 10 ** (sinr_db_for(q_inv, bits, prbs * ELEMENTS, mcs.modulation_bits) / 10)


def plain_choice(table, fading, sinr, bits, least_bits, most_prbs, q_inv):
    usable = []
    for index, mcs in enumerate(MCS_TABLES[table]):
        counts = np.arange(1, most_prbs + 1)
        counts = counts[counts * ELEMENTS * mcs.modulation_bits * mcs.rate >= 24]
        if len(counts):
            sizes = transport_block_bits(mcs, counts, ELEMENTS)
            fewest = min(np.sum(sizes < bits), len(counts) - 1)
            if (need := plain_sinr(mcs, counts[fewest], q_inv)) < math.inf:
                meets = plain_eesm(mcs, counts[fewest], 0, sinr, np.sort(fading)) >= need
                usable.append((index, counts[fewest], meets, sizes[fewest]))
    meeting = [block for block in usable if block[2]]
    in_time = [block for block in usable if block[3] >= least_bits]
    return meeting[-1] if meeting else (in_time or usable)[0]


def test_eesm_is_the_plain_mean_over_prbs_at_any_sinr():
    link, rng = link_with(), np.random.default_rng(0)
    for _ in range(300):
        subbands, index, prbs = (int(rng.integers(1, most)) for most in (17, 29, 40))
        block = prbs, int(rng.integers(subbands)), 10 ** rng.uniform(-2, 9)
        fading = rng.exponential(size=(16, 3))[:, 1]
        ours = effective_sinr(link._replace(subbands=subbands), index, *block, fading)
        assert ours == pytest.approx(plain_eesm(MCS_TABLES[3][index], *block, fading[:subbands]))


@pytest.mark.parametrize("table", [2, 3])
def test_the_bler_is_the_formulas_far_into_the_tail(table):
    link, rng, checked = link_with(mcs_table=table), np.random.default_rng(0), 0
    for _ in range(1000):
        index, prbs, q_inv = int(rng.integers(28)), int(275 ** rng.random()), rng.uniform(-4, 9)
        if transport_bits(link, index, prbs):
            error = error_at(link, index, prbs, plain_sinr(MCS_TABLES[table][index], prbs, q_inv))
            assert error == pytest.approx(stats.norm.sf(q_inv), rel=0.01, abs=0)
            checked += 1
    assert checked > 700


@pytest.mark.parametrize(("mcs", "prbs"), [(0, 23), (14, 13), (28, 1), (28, 273)])
def test_the_bler_falls_from_one_to_zero_and_never_rises(mcs, prbs):
    link = link_with()
    errors = [error_at(link, mcs, prbs, sinr) for sinr in np.r_[0, np.geomspace(1e-3, 1e20, 5000)]]
    assert (errors[0], errors[-1]) == (1, 0)
    assert (np.diff(errors) <= 0).all()


@pytest.mark.parametrize("table", [2, 3])
def test_a_target_bler_gets_the_block_that_a_full_search_finds(table):
    link, rng, assured = link_with(mcs_table=table), np.random.default_rng(0), 0
    for _ in range(100):
        fading, sinr, q_inv = rng.gamma(2, size=4), 10 ** rng.uniform(-1.5, 3), rng.uniform(0, 6)
        bits, most_prbs = 10 ** rng.uniform(1, 4), int(rng.integers(1, 52))
        csi = report(fading, least_bits=(least_bits := min(bits, 256) * rng.random()))
        size = choose(link, csi, sinr, bits, most_prbs, q_inv)
        expected = plain_choice(table, fading, sinr, bits, least_bits, most_prbs, q_inv)
        assert (*csi[["mcs", "prbs", "is_assured"]][0], size) == expected
        assured += expected[2]
    assert 50 < assured < 95


def test_a_fixed_mcs_is_kept_and_judged():
    link, csi = link_with(mcs=14), report(least_bits=256)
    for q_inv in 3.0, math.inf:
        for sinr, is_assured in (0.1, False), (1e3, True):
            assert choose(link, csi, sinr, 256.0, 51, q_inv) == 256
            assert csi[["mcs", "prbs", "is_assured"]].item() == (14, 12, is_assured)


def test_a_fixed_mcs_pads_a_block_whose_rate_would_be_too_high():
    link, csi = link_with(mcs_table=2, mcs=27), report()
    usable = [n for n in range(2, 52) if plain_sinr(MCS_TABLES[2][27], n, 0) < math.inf]
    assert choose(link, csi, 1e5, 256.0, 51, 3.0) > 256
    assert csi["prbs"] == usable[0] > 2


@pytest.mark.parametrize(("mcs", "most_prbs"), [("adaptive", 0), (0, 22)])
def test_nothing_is_sent_where_no_block_fits(mcs, most_prbs):
    csi = report(prbs=7)
    assert choose(link_with(mcs=mcs), csi, 10.0, 256.0, most_prbs, math.inf) == 0
    assert csi["prbs"] == 0


def test_without_fading_auto_keeps_the_decoders_margin_alone():
    link, csi, q_inv = link_with(), report(), stats.norm.isf(5e-6)
    for sinr in np.geomspace(1, 300, 20):  # enough for the packet to go whole
        choose(link, csi, sinr, 256.0, 51, math.inf)
        expected = plain_choice(3, np.ones(4), sinr, 256, 0, 51, q_inv)
        assert csi[["mcs", "prbs", "is_assured"]].item() == expected[:3]


def test_the_blocks_of_a_split_packet_share_its_budget():
    link = link_with()
    for sinr in np.geomspace(1, 30, 40):
        csi, left, loss = report(packet_bits=4000, log_loss_budget=math.log(1e-2)), 4000.0, 0
        while left > 0:
            left -= choose(link, csi, sinr, left, 8, math.inf)
            loss += error_at(link, csi["mcs"][0], csi["prbs"][0], sinr)
            csi["head_is_split"] = 1
        assert loss < 1e-2


def test_auto_takes_a_risk_rather_than_be_late():
    link, csi = link_with(), report()
    assert choose(link, csi, 1.0, 256.0, 12, math.inf) < 256 and csi["is_assured"]
    csi["least_bits"] = 256
    assert choose(link, csi, 1.0, 256.0, 12, math.inf) >= 256 and not csi["is_assured"]
    assert transport_bits(link, csi["mcs"][0] - 1, 12) < 256


@pytest.mark.parametrize(
    ("sinr_db", "level"),
    [(40, 1), (6.1, 1), (5.9, 2), (3.1, 2), (2.9, 4), (-0.1, 8), (-3.1, 16), (-30, 16)],
)
def test_a_grant_doubles_with_each_3_db_under_6(sinr_db, level):
    csi, sinr = report([1, 2, 3, 2]), 10 ** (sinr_db / 10) / 2
    assert control_prbs(link_with(), csi, sinr) == 72 * level / ELEMENTS
    assert control_prbs(link_with(control=False), csi, sinr) == 0
    assert control_prbs(link_with(reserved=True), csi, sinr) == 0
