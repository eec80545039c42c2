"""The NR link: each transmission, from what a frame changed in the user's blocks in flight."""

from collections import Counter
from typing import Any

import numpy as np

from urllcsim.simulator.engine.engine import Engine
from urllcsim.simulator.link.nr.eesm import eesm
from urllcsim.simulator.numerics.compiling import kernel
from urllcsim.simulator.radio.harq import BLOCK, NEVER, SENT

from . import nr_reasons
from .account import Account, Row, Served
from .nr_reasons import DECODED, FAILED, NO_ROOM


class NrAccount(Account):
    why_late = staticmethod(nr_reasons.why_late)
    why_corrupted = staticmethod(nr_reasons.why_corrupted)

    def __init__(self) -> None:
        super().__init__()
        self._blocks, self._sent, self._next_block = np.empty(0, BLOCK), np.empty(0, SENT), 0

    def remember(self, engine: Engine, row: int) -> None:
        self._blocks, self._sent, self._next_block = _in_flight(engine, row)

    def blocks(self, served: Served) -> Row:
        blocks, sent, next_block = _in_flight(served.engine, served.row)
        frame, found = served.frame.index, []
        for number in range(max(0, self._next_block - len(blocks) + 1), next_block):
            block, is_new = blocks[number % len(blocks)], number == self._next_block
            before = None if is_new else self._blocks[number % len(blocks)]
            if before is None or before["due_frame"] <= frame:
                found.append(_transmission(served, number, block, before))
        self.transmissions += found

        # A packet that ends in this frame was in the blocks of its record, or in the new one alone.
        settled = _blocks_of_settled(self._sent, sent, next_block)
        lost = [n for n in settled if _has_failed(blocks[n % len(blocks)])]
        new = [own for own in found if own["attempt"] == 1]
        for own in new:
            is_given_up = blocks[own["block"] % len(blocks)]["due_frame"] == NEVER
            if own["outcome"] == FAILED and own["block"] not in lost and (is_given_up or not lost):
                lost.append(own["block"])
        return {
            "block_bits": float(sum(own["block_bits"] for own in new)),
            "block_failed": any(own["outcome"] == FAILED for own in found),
            "failed_blocks": tuple(lost),
        }


def _in_flight(engine: Engine, row: int) -> tuple[np.ndarray, np.ndarray, int]:
    """The user's ring of blocks, its packets that wait for any, and the next block's number."""
    own = engine.present.arrays.radio
    entity = own.entities[row]
    return own.blocks[row].copy(), own.sent[row, : entity["sent"]].copy(), int(entity["next_block"])


def _transmission(served: Served, number: int, block: np.void, before: np.void | None) -> Row:
    (engine, row, frame, _), mcs, prbs = served, int(block["mcs"]), int(block["prbs"])
    assert frame.csi is not None
    link: Any = engine.link
    csi, is_sent = frame.csi[row], block["last_frame"] == frame.index
    sinr = frame.gain[row] * block["power_w_per_hz"] / link.noise_w_per_hz
    beta, subbands = link.schemes["eesm_beta"][mcs], np.array(csi["subbands"][: link.subbands])
    outcome = FAILED if _has_failed(block) else DECODED
    measured = {
        "effective_sinr": block["sinr"] - (0.0 if before is None else before["sinr"]),
        "combined_sinr": block["sinr"],
        "bler": block["error"],
    }
    return {
        "frame": frame.index,
        "block": number,
        "attempt": int(block["transmissions"]) + (not is_sent),
        "mcs": mcs,
        "prbs": prbs,
        "control_prbs": block["control_prbs"],
        "block_bits": link.sizes[mcs, prbs],
        "report_age_s": (frame.index - csi["report_frame"]) * engine.scenario.frame.duration_s,
        "reported_sinr": _effective_sinr(beta, sinr, subbands, prbs),
        **(measured if is_sent else dict.fromkeys(measured, np.nan)),
        "outcome": outcome if is_sent else NO_ROOM,
    }


def _has_failed(block: np.void) -> bool:
    return bool(block["failures"] == block["transmissions"])


def _blocks_of_settled(before: np.ndarray, after: np.ndarray, next_block: int) -> list[int]:
    """Of the `SENT` records that are gone. Among those that began alike, the first goes first."""
    key = ["entered_frame", "first_block"]
    gone = Counter(before[key].tolist()) - Counter(after[key].tolist())
    numbers: set[int] = set()
    for record, own in zip(before, before[key].tolist(), strict=True):
        if gone[own] > 0:
            gone[own] -= 1
            stop = next_block if record["is_open"] else record["last_block"] + 1
            numbers.update(range(record["first_block"], stop))
    return sorted(numbers)


@kernel
def _effective_sinr(beta: float, sinr: float, weakest_first: np.ndarray, prbs: int) -> float:
    return eesm(beta, sinr, weakest_first, len(weakest_first), prbs, 0)
