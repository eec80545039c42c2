"""Automatic link adaptation against the real loss of its choices, by importance sampling."""

import math

import numba
import numpy as np
import pytest
from scipy import stats
from scipy.special import j0, logsumexp

from urllcsim.scenarios import load_scenario
from urllcsim.simulator.link.nr import CSI, nr_link


def correlations(ages):
    """Among a report and the transmissions at these ages."""
    if math.isinf(ages[0]):
        return np.eye(len(ages) + 1)
    places = np.r_[0, ages]
    return j0(2 * np.pi * (places - places[:, None]))


def sample_fading(antennas, rician_k, subbands, ages, count, rng):
    """Reports, the true fading at each age, and weights. Deep fades are drawn far too often.

    A sample tilts some of its subbands by exp(-s x their true power): with or without the report.
    """
    power, direct = 1 / (1 + rician_k), math.sqrt(rician_k / (1 + rician_k))
    among = correlations(ages)
    kept = among[0, 1:]
    variance, axes = np.linalg.eigh(power * (among[1:, 1:] - np.outer(kept, kept)))
    variance = variance.clip(min=0)
    gain, offset = kept @ axes, direct * (1 - kept) @ axes  # the mean is gain x report + offset

    def tilted_report(s):
        """Its mean and variance, and ln of the tilt's mean."""
        pull = s[..., None] / (1 + s[..., None] * variance)
        precision = 1 / power + pull @ gain**2
        mean = (direct / power - pull @ (gain * offset)) / precision
        log_mean = precision * mean**2 - direct**2 / power - pull @ offset**2
        log_mean -= np.log(power * precision) + np.log1p(s[..., None] * variance).sum(axis=-1)
        return mean, 1 / precision, antennas * log_mean

    def noise(*shape):
        return rng.standard_normal((*shape, 2)).view(complex)[..., 0] / math.sqrt(2)

    strengths = np.r_[
        0, np.geomspace(1 / math.sqrt(antennas * subbands), 10 ** (1 + 7 / antennas), 14)
    ]
    shares = sorted({1 / subbands, max(0.6, 1 / subbands), 1.0})
    tilts = np.array([(s, p, both) for s in strengths for p in shares for both in (0, 1)])
    strength, share, with_report = tilts[np.arange(count) % len(tilts)].T[..., None]
    s = strength * (rng.random((count, subbands)) < share)
    mean, spread, _ = tilted_report(s * with_report)
    report = mean[..., None] + np.sqrt(spread)[..., None] * noise(count, subbands, antennas)
    expected = report[..., None] * gain + offset
    shrink = 1 / (1 + s[..., None, None] * variance)
    channel = expected * shrink + np.sqrt(variance * shrink) * noise(*expected.shape)
    true = (abs(channel @ axes.T) ** 2).sum(axis=2)

    expected_power, true_power, log_ratios = (abs(expected) ** 2).sum(axis=2), true.sum(axis=2), []
    for s, p, both in tilts:
        log_mean = (
            -expected_power @ (s / (1 + s * variance)) - antennas * np.log1p(s * variance).sum()
        )
        log_tilt = -s * true_power - (tilted_report(s)[2] if both else log_mean)
        log_untilted = math.log(1 - p) if p < 1 else -math.inf
        log_ratios.append(np.logaddexp(log_untilted, math.log(p) + log_tilt).sum(axis=1))
    weights = np.exp(math.log(len(tilts)) - logsumexp(log_ratios, axis=0)) / count
    return (abs(report) ** 2).sum(axis=2), true, weights


@numba.njit
def send(link, records, sinr, bits, most_prbs, true, starts):
    """The chance that each block fails at first, and in the end."""
    errors = np.zeros((2, len(records)))
    for row in range(len(records)):
        csi, combined = records[row], 0.0
        link.choose(csi, sinr, bits, most_prbs, math.inf)
        for attempt in range(true.shape[2]):
            fading = true[row, :, attempt]
            combined += link.effective_sinr(csi.mcs, csi.prbs, starts[row, attempt], sinr, fading)
            errors[min(attempt, 1) :, row] = link.error_at(csi.mcs, csi.prbs, combined)
    return errors


class Case:
    def __init__(self, antennas, rician_k_db, subbands, ages, keys=(), count=9000):
        keys = {"nr.mcs_table": 3, "cell.antennas": antennas, "channel.subbands": subbands} | dict(
            keys
        )
        if rician_k_db is not None:
            keys["channel.rician_k_db"] = rician_k_db
        self.link, self.ages = nr_link(load_scenario("road", keys), False), ages
        rng, rician_k = (
            np.random.default_rng(0),
            0 if rician_k_db is None else 10 ** (rician_k_db / 10),
        )
        reports, self.true, self.weights = sample_fading(
            antennas, rician_k, subbands, ages, count, rng
        )
        self.reports, self.starts = (
            np.sort(reports),
            rng.integers(subbands, size=(count, len(ages))),
        )

    def outcome(self, sinr_db, budget=5e-6, bits=256):
        """Of blocks said to be assured: their share, first BLER, loss over budget, and PRBs."""
        records = np.zeros(len(self.weights), CSI).view(np.recarray)
        records.subbands[:, : self.link.subbands] = self.reports
        records.transmissions, records.packet_bits = len(self.ages), bits
        records.first_age_wavelengths, records.last_age_wavelengths = self.ages[0], self.ages[-1]
        records.log_loss_budget = math.log(budget)
        given = 10 ** (sinr_db / 10), float(bits), self.link.carrier_prbs, self.true, self.starts
        first, last = send(self.link, np.asarray(records), *given)
        assured = self.weights * records.is_assured
        share = assured.sum() / self.weights.sum()
        return (
            share,
            assured @ first,
            assured @ last / budget,
            np.average(records.prbs, weights=self.weights),
        )


@pytest.mark.parametrize("ages", [(0.05,), (math.inf, math.inf)])
@pytest.mark.parametrize(("antennas", "rician_k"), [(1, 0), (2, 4)])
def test_the_weighted_samples_have_the_fadings_law_far_into_the_tail(antennas, rician_k, ages):
    rng = np.random.default_rng(0)
    _, true, weights = sample_fading(antennas, rician_k, 2, ages, 18_000, rng)
    degrees = 2 * antennas * len(ages)
    law = stats.ncx2(degrees, degrees * rician_k, scale=0.5 / (1 + rician_k))
    for chance in 0.5, 1e-3, 1e-6:
        assert weights @ (true[:, 0].sum(axis=1) < law.ppf(chance)) == pytest.approx(
            chance, rel=0.25
        )


@pytest.mark.parametrize(
    "ages",
    [(0,), (0, 0.23), (0.05,), (0.05, 0.06), (0.1, 0.12, 0.14), (2,), (2, 2.06), (math.inf,) * 2],
    ids=str,
)
@pytest.mark.parametrize(
    ("antennas", "rician_k_db", "subbands"), [(1, None, 4), (4, None, 4), (1, 10, 1)]
)
def test_assured_blocks_keep_the_budget_and_use_a_fair_part_of_it(
    antennas, rician_k_db, subbands, ages
):
    case = Case(antennas, rician_k_db, subbands, ages)
    share, first, loss, _ = np.transpose([case.outcome(sinr_db) for sinr_db in range(-5, 50, 4)])
    assert share[-1] > 0.99
    assert first.max() < 0.11
    assert 1e-3 < loss.max() < 1


def test_a_fresher_report_and_a_second_chance_each_save_prbs():
    stale, fresh, twice, apart = (
        Case(4, None, 4, ages, count=3000).outcome(0)[3]
        for ages in [(2,), (0.05,), (2, 2), (2, 2.2)]
    )
    assert fresh < 0.7 * stale
    assert apart < twice < 0.7 * stale


def test_a_strong_user_gets_the_fewest_prbs_that_hold_a_packet():
    assert Case(4, None, 4, (0.05,), count=3000).outcome(30)[3] == pytest.approx(4, abs=0.01)
