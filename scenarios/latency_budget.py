"""How a packet's deadline divides into processing, waiting and TTIs on the NR link."""

import math
from fractions import Fraction
from typing import NamedTuple

from .keys import as_typed
from .nr_keys import NrKeys

MAX_LATENCY_BINS = 512


class LatencyBudget(NamedTuple):
    """A packet is ready N2 / 2 after it arrives, and decoded N1 / 2 after its TTI (TR 37.910).

    Times are in TTIs, and exact, so that a deadline which just fits is not lost to rounding.
    """

    nr: NrKeys
    deadline_ms: float
    aligned: bool
    """Whether packets arrive only as a TTI starts."""

    @property
    def ready(self) -> Fraction:
        return Fraction(self.nr.n2_symbols) / (2 * self.nr.symbols)

    @property
    def processing(self) -> Fraction:
        return self.ready + Fraction(self.nr.n1_symbols) / (2 * self.nr.symbols)

    @property
    def aligned_wait(self) -> Fraction:
        """From ready to the next TTI, for a packet that arrives as one starts."""
        return -self.ready % 1

    @property
    def window(self) -> Fraction:
        """From ready to the latest end of a TTI whose block is still decoded in time."""
        return as_typed(self.deadline_ms) / self.nr.tti_ms - self.processing

    @property
    def service_ttis(self) -> int:
        """The most whole TTIs that a packet has."""
        return math.floor(self.window - self.aligned * self.aligned_wait)

    @property
    def least_deadline_ms(self) -> Fraction:
        """What a packet takes in an idle cell, if it arrives at the worst instant."""
        longest_wait = self.nr.timing.longest_gap - self.aligned * (1 - self.aligned_wait)
        return (self.processing + longest_wait + 1) * self.nr.tti_ms

    @property
    def is_met(self) -> bool:
        return as_typed(self.deadline_ms) >= self.least_deadline_ms

    def latency_bins(self, steps: int) -> int:
        """With `steps` bins a TTI, from a latency of processing and one TTI up to the deadline."""
        return math.ceil((self.window - 1) * steps) + 1

    @property
    def latency_steps(self) -> int:
        """The finest bins that are not too many. Processing takes whole quarters of a symbol."""
        quarters = 4 * self.nr.symbols
        choices = [steps for steps in range(1, quarters) if quarters % steps == 0]
        choices += [quarters << k for k in range((MAX_LATENCY_BINS // quarters).bit_length())]
        return max((s for s in choices if self.latency_bins(s) <= MAX_LATENCY_BINS), default=1)

    def check(self) -> None:
        """Refuse a deadline that some instant of arrival cannot meet."""
        if self.is_met:
            return
        nr = self.nr
        advice = f"it must be at least {math.ceil(self.least_deadline_ms * 1000) / 1000:g}"
        for symbols in (fewer for fewer in (7, 4, 2) if fewer < nr.symbols):
            shorter = nr.model_copy(update={"symbols": symbols})
            if shorter.has_downlink and self._replace(nr=shorter).is_met:
                advice += f", or set nr.symbols = {symbols}"
                break
        raise ValueError(
            f"qos.deadline_ms = {self.deadline_ms:.12g} is too short for a packet that just misses "
            f"a TTI, even in an idle cell ({nr.summary}); {advice}"
        )
