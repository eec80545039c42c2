"""The keys of the 5G NR link, and the grid and the times that follow from them."""

import math
import re
from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from . import numerology
from .keys import Amount, AnyCase, Number, Table, Whole, as_typed, not_a_flag
from .numerology import PRB_SUBCARRIERS, PROCESSING_SYMBOLS, SLOT_SYMBOLS, Timing

MAX_TDD_SLOTS = 80
MAX_CSI_DELAY_PERIODS = 100
HIGHEST_MCS = {1: 28, 2: 27, 3: 28}

# The ideal link's keys, by table and name, each with what takes its place.
IDEAL_ONLY = {
    ("frame", "duration_ms"): "a frame is a TTI, so set nr.symbols and nr.subcarrier_khz",
    ("frame", "data_ms"): "set nr.overhead",
    ("cell", "resource_block_khz"): "a PRB is 12 subcarriers, so set nr.subcarrier_khz",
    ("qos", "decoding_ms"): "set nr.capability",
    ("qos", "errors"): "a block that fails takes all its packets, so leave the key out",
    ("qos", "design_loss"): "set nr.target_bler",
}


def _tdd_pattern(typed: str) -> str:
    if not re.fullmatch("[DSU]+", typed.upper()):
        raise ValueError('should be slots D, S and U, as in "DDDSU"; leave it out for FDD')
    if len(typed) > MAX_TDD_SLOTS:
        raise ValueError(f"has {len(typed)} slots; the limit is {MAX_TDD_SLOTS}")
    return typed.upper()


def _whole_choice(value: Any) -> Any:
    """As other numbers are read: "30" is 30, and true is not 1."""
    return int(value) if isinstance(value, str) and value.isdecimal() else not_a_flag(value)


WholeChoice = BeforeValidator(_whole_choice)
Symbols = Annotated[Whole, Field(ge=0, le=SLOT_SYMBOLS)]


class NrKeys(Table):
    subcarrier_khz: Annotated[Literal[15, 30, 60, 120], WholeChoice] = 30
    """The subcarrier spacing. A slot of 14 symbols lasts 1 ms at 15 kHz, and half that at 30."""
    symbols: Annotated[Literal[2, 4, 7, 14], WholeChoice] = 2
    """The length of a TTI, which is the frame of this link."""
    overhead: Number = Field(default=0.25, ge=0, le=0.9)
    """The share of resource elements that carry reference signals."""
    control: bool = True
    """Whether a dynamic grant takes resources."""
    mcs_table: Annotated[Literal[1, 2, 3], WholeChoice] = 3
    """The MCS table of TS 38.214: 1 goes up to 64QAM, 2 to 256QAM, and 3 has the lowest rates."""
    mcs: Annotated[Whole, Field(ge=0, le=28)] | Annotated[Literal["adaptive"], AnyCase] = "adaptive"
    """Chosen for each block from the CSI, or this index of the table. Table 2 ends at 27."""
    target_bler: (
        Annotated[Number, Field(ge=1e-30, le=0.5)] | Annotated[Literal["auto"], AnyCase]
    ) = "auto"
    """The BLER for which an MCS is chosen. `auto` follows from `qos.max_loss`."""
    max_transmissions: Whole = Field(default=4, ge=1, le=8)
    """HARQ sends a block at most this often."""
    capability: Annotated[Literal[1, 2], WholeChoice] | None = None
    """The UE's processing capability, which sets N1 and N2. Left out, 2, or 1 at 120 kHz."""
    csi: Annotated[Literal["full-load", "measured", "perfect"], AnyCase] = "full-load"
    """The interference that a report assumes. `perfect` knows each TTI's own fading."""
    csi_period_ms: Amount = 5.0
    """How often a user measures its channel; at most once a TTI."""
    csi_delay_ms: Amount = 2.0
    """The station learns of a measurement this much later."""
    tdd: Annotated[str, AfterValidator(_tdd_pattern)] | None = None
    """The pattern of downlink, special and uplink slots, such as `"DDDSU"`. Left out, FDD."""
    special: tuple[Symbols, Symbols, Symbols] = (10, 2, 2)
    """The downlink, guard and uplink symbols of an S slot."""

    @property
    def prb_hz(self) -> float:
        return numerology.prb_hz(self.subcarrier_khz)

    @property
    def elements_per_prb(self) -> int:
        """The resource elements for data, in one PRB and one TTI."""
        return math.floor(PRB_SUBCARRIERS * self.symbols * (1 - as_typed(self.overhead)))

    @property
    def symbol_ms(self) -> float:
        return float(numerology.symbol_ms(self.subcarrier_khz))

    @property
    def tti_ms(self) -> Fraction:
        return self.symbols * numerology.symbol_ms(self.subcarrier_khz)

    @property
    def ue_capability(self) -> int:
        """`capability`, or else the fastest that this spacing has."""
        return self.capability or (2 if self.subcarrier_khz in PROCESSING_SYMBOLS[2] else 1)

    @property
    def n1_symbols(self) -> float:
        return float(PROCESSING_SYMBOLS[self.ue_capability][self.subcarrier_khz][0])

    @property
    def n2_symbols(self) -> float:
        return float(PROCESSING_SYMBOLS[self.ue_capability][self.subcarrier_khz][1])

    @property
    def timing(self) -> Timing:
        times = self.symbols, self.n1_symbols, self.n2_symbols
        if self.tdd is None:
            return numerology.fdd_timing(*times)
        return numerology.tdd_timing(numerology.symbol_directions(self.tdd, self.special), *times)

    def is_downlink(self, frame: int) -> bool:
        downlink = self.timing[0]
        return bool(downlink[frame % len(downlink)])

    def downlink_frames(self, frames: int) -> int:
        """How many of the first so many TTIs can carry a block."""
        periods, rest = divmod(frames, len(downlink := self.timing[0]))
        return periods * sum(downlink) + sum(downlink[:rest])

    @property
    def has_downlink(self) -> bool:
        """Whether any TTI lies within downlink symbols."""
        directions = numerology.symbol_directions(self.tdd or "D", self.special)
        return any(numerology.downlink_ttis(directions, self.symbols))

    @property
    def summary(self) -> str:
        duplex = f"TDD {self.tdd}" if self.tdd else "FDD"
        return f"{self.subcarrier_khz} kHz, {self.symbols} symbols, {duplex}"

    @model_validator(mode="after")
    def _keys_fit_each_other(self) -> Self:
        if self.subcarrier_khz not in PROCESSING_SYMBOLS[self.ue_capability]:
            raise ValueError(
                f"there is no nr.capability = 2 at {self.subcarrier_khz} kHz; "
                "set it to 1 or leave it out"
            )
        if self.mcs != "adaptive" and self.mcs > (highest := HIGHEST_MCS[self.mcs_table]):
            raise ValueError(
                f"nr.mcs = {self.mcs} is not in nr.mcs_table = {self.mcs_table}, "
                f"which ends at {highest}"
            )
        longest_ms = MAX_CSI_DELAY_PERIODS * max(as_typed(self.csi_period_ms), self.tti_ms)
        if as_typed(self.csi_delay_ms) > longest_ms:
            raise ValueError(
                f"nr.csi_delay_ms = {self.csi_delay_ms:g} is over {MAX_CSI_DELAY_PERIODS} periods; "
                f"set at most {math.floor(longest_ms * 1000) / 1000:.12g}, "
                "or a longer nr.csi_period_ms"
            )
        return self

    @model_validator(mode="after")
    def _tdd_goes_both_ways(self) -> Self:
        if sum(self.special) != SLOT_SYMBOLS:
            raise ValueError(
                f"nr.special = {list(self.special)} has {sum(self.special)} symbols; "
                f"downlink, guard and uplink must add up to {SLOT_SYMBOLS}"
            )
        if self.tdd and "U" not in numerology.symbol_directions(self.tdd, self.special):
            raise ValueError(
                f'nr.tdd = "{self.tdd}" has no uplink symbol for feedback; '
                "add a U slot, or leave the key out for FDD"
            )
        if not self.has_downlink:
            raise ValueError(
                f'nr.tdd = "{self.tdd}" has no downlink TTI of nr.symbols = {self.symbols}; '
                "add a D slot"
            )
        return self
