"""Problem (16) solved afresh for each set of gains, as the paper says it can be: by SGD."""

import math

import numpy as np

from urllcsim.scenarios import InputError, Scenario
from urllcsim.simulator import Allocation, GainAllocator
from urllcsim.simulator.link.rate import LN2, block_bits
from urllcsim.simulator.numerics.compiling import inlined, kernel

from .admission import admitted

_BATCH, _STRIDE = 32, 16
_MARGIN = 1e-3  # of the effective bandwidth, to cover the error that is left when it stops
_PENALTY = 2.0


class Sgd(GainAllocator):
    """Primal-dual stochastic gradient descent on each instance, warm-started along a run.

    It stops when every constraint is tight and power saves each user as much bandwidth, or after
    `steps`. The batch of a step is a systematic sample of the fading: every 16th of 512 values,
    from a random first one.
    """

    def __init__(self, scenario: Scenario, steps: int = 2000) -> None:
        super().__init__(scenario)
        if isinstance(steps, bool) or not isinstance(steps, int) or not 1 <= steps <= 10**6:
            raise InputError(f"steps = {steps!r} should be a whole number from 1 to 1,000,000")
        self.steps = steps
        self.reset()

    def prepare(self) -> None:
        if self.scenario.nr:
            raise InputError(
                "Sgd descends on the ideal link's rate formula, which does not hold on the NR "
                "link; use optimum, or leave out [nr]"
            )
        if len(self.links) > 1:
            raise InputError("Sgd solves for one class of users; use optimum for several")

    def caveats(self) -> list[str]:
        lasting = "it solves the paper's problem, which takes no account of fades that last"
        return super().caveats() + [lasting] * self.link.is_sized_by_estimate

    def reset(self) -> None:
        self.steps_taken = 0
        """By the last decision."""
        self._known_id, self._known = np.empty(0, np.int64), np.empty((3, 0))

    def allocate(self, gain: np.ndarray) -> Allocation:
        link, budget_w = self.link, self.scenario.cell.max_power_w
        served = admitted(link, gain)
        bandwidth_hz, power_w = np.zeros((2, len(gain)))
        if not served.any():
            return Allocation(bandwidth_hz, power_w)

        user_id = self.user_id if len(self.user_id) == len(gain) else np.arange(len(gain))
        user_id, strength_hz = user_id[served], gain[served] * budget_w / link.noise_w_per_hz
        state = self._start(user_id, strength_hz)
        self.steps_taken = _descend(
            state,
            strength_hz * link.data_s,
            *link.fading.quadrature(_BATCH * _STRIDE),
            self.rng.integers(_STRIDE, size=self.steps),
            link.demand.theta / link.packet_bits,
            link.demand.theta * link.demand.effective_bandwidth,
            link.q_inv,
            link.curve.max_bandwidth_hz * link.data_s,
        )
        self._known_id, self._known = user_id, state
        bandwidth_hz[served], power_w[served] = state[0] / link.data_s, state[1] * budget_w
        return Allocation(bandwidth_hz, power_w)

    def _start(self, user_id: np.ndarray, strength_hz: np.ndarray) -> np.ndarray:
        """Symbols a block, share of the power and multiplier: as they were, or else a guess."""
        state, link = np.ones((3, len(user_id))), self.link
        state[0] = link.curve.max_bandwidth_hz * link.data_s / 16
        state[1] = strength_hz**-0.3 / np.sum(strength_hz**-0.3)
        _, now, before = np.intersect1d(user_id, self._known_id, True, return_indices=True)
        state[:, now] = self._known[:, before]
        state[1] /= state[1].sum()
        return state


@kernel
def _descend(
    state: np.ndarray,
    strength: np.ndarray,
    fading: np.ndarray,
    chance: np.ndarray,
    firsts: np.ndarray,
    theta_per_bit: float,
    needed: float,
    q_inv: float,
    most_symbols: float,
) -> int:
    """Steps on the augmented Lagrangian, in ln(bandwidth) and ln(power). Returns their number."""
    symbols, share, multiplier = state[0], state[1], state[2]
    shortfall, ascent, saving = np.empty(len(share)), np.empty(len(share)), np.empty(len(share))
    for step, first in enumerate(firsts):
        batch, weights = fading[first::_STRIDE], chance[first::_STRIDE]
        for k in range(len(share)):
            snr = strength[k] * share[k] / symbols[k]
            capacity, by_bandwidth, by_power = _capacity(
                symbols[k], snr, batch, weights, theta_per_bit, q_inv
            )
            capacity = max(capacity, 1e-3 * needed)
            shortfall[k] = _MARGIN + math.log(needed / capacity)
            price = multiplier[k] * math.exp(_PENALTY * shortfall[k]) / capacity
            # Blocks too short to carry a bit have no slope, but need more bandwidth.
            ascent[k] = price * by_bandwidth - 1 if by_power > 1e-6 else 1.0
            saving[k] = symbols[k] * price * by_power / share[k]
        log_saving = np.log(saving / (saving * share).sum() + 1e-9)
        if np.abs(shortfall).max() < _MARGIN / 2 and np.abs(log_saving).max() < 0.03:
            return step
        rate = 1 / (1 + step / 200)
        for k in range(len(share)):
            grown = symbols[k] * math.exp(0.3 * rate * min(max(ascent[k], -1.0), 1.0))
            symbols[k] = min(grown, most_symbols)
            share[k] *= math.exp(0.3 * rate * min(max(log_saving[k], -1.0), 1.0))
            multiplier[k] *= math.exp(0.6 * rate * min(max(shortfall[k], -0.2), 0.2))
            multiplier[k] = min(max(multiplier[k], 0.2), 1e3)
        share /= share.sum()
    return len(firsts)


@inlined
def _capacity(
    symbols: float,
    snr: float,
    fading: np.ndarray,
    weights: np.ndarray,
    theta_per_bit: float,
    q_inv: float,
) -> tuple[float, float, float]:
    """theta x effective capacity, and its slopes in ln(bandwidth) and ln(power)."""
    mean, by_bandwidth, by_power = 1e-300, 0.0, 1e-300
    for i in range(len(fading)):
        nats = math.log(1 + snr * fading[i])
        bits = block_bits(symbols, nats, q_inv)
        term = weights[i] * math.exp(-theta_per_bit * bits)
        mean += term
        if bits > 0:
            gained = symbols * snr * fading[i] / (1 + snr * fading[i])
            by_power += term * gained
            by_bandwidth += term * (symbols * nats - gained - q_inv * math.sqrt(symbols) / 2)
    slope = theta_per_bit / LN2 / mean
    return -math.log(mean / weights.sum()), slope * by_bandwidth, slope * by_power
