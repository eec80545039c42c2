"""The exact loss of any link, from a table of solved queues that fills as links are met.

The table's axes are those along which the loss is smooth: the typical block in packets, the
typical spectral efficiency, and (weakly) Qinv of the block error. Its nodes are fixed, so a
value never depends on what was looked up before.
"""

import functools
import math
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from urllcsim.base.cache import digest, read_arrays, write_arrays
from urllcsim.base.progress import progress
from urllcsim.base.source import source_digest
from urllcsim.scenarios import Scenario

from ..channel import FadingLaw
from ..link.rate import LN2, block_bits
from ..numerics.compiling import inlined, lean_kernel, portable
from ..numerics.cores import cores
from ..numerics.model import Constant
from .chain import solve_queue

MAX_CHAIN_SERVICE_FRAMES = 200

_Q_STEP, _Q_NODES = 0.5, 26
_ROW_FIRST, _ROW_STEP, _ROWS = -5.0, 0.16, 57  # ln of the nats a symbol
_SIZE_FIRST, _SIZE_LAST = -7.0, 9.0  # ln of the packets a block
_FLOOR = 1e-22


def chain_holds(scenario: Scenario) -> bool:
    """Whether the Markov chain describes this class's queues, at a size that can be solved."""
    return scenario.channel.fading == "independent" and chain_fits_traffic(scenario)


def chain_fits_traffic(scenario: Scenario) -> bool:
    """Whether it would, were the fading independent."""
    return (
        scenario.nr is None
        and scenario.traffic.model == "poisson"
        and scenario.service_frames <= MAX_CHAIN_SERVICE_FRAMES
        and scenario.packets_per_frame * scenario.service_frames <= 500
    )


def loss_table(scenario: Scenario) -> "LossTable":
    """The table for this scenario's queues, shared within the process."""
    return _shared_table(
        FadingLaw.of(scenario),
        scenario.packets_per_frame,
        scenario.service_frames,
        scenario.traffic.packet_bits,
        scenario.qos.errors == "per-block",
    )


class Nodes(NamedTuple):
    """A table as kernels read it."""

    values: np.ndarray
    """ln(late) and blocks a packet, by layer, row and column; zero until solved."""
    size_step: np.ndarray
    typical_fading: float
    packet_bits: int
    errors_per_block: bool


class LossTable(Constant):
    def __init__(
        self,
        law: FadingLaw,
        packets_per_frame: float,
        service_frames: int,
        packet_bits: int,
        errors_per_block: bool,
    ) -> None:
        self._queue = packets_per_frame, service_frames
        self._packet_bits = packet_bits
        self._fading, self._weights = law.quadrature(4096, 1e-15)
        self._typical_fading = math.exp(self._weights @ np.log(self._fading))

        # The loss falls in steps, one for each packet that fits in the deadline. Each row's
        # columns are spaced by the width of those steps.
        nats = np.exp(_ROW_FIRST + _ROW_STEP * np.arange(_ROWS))
        drawn = np.log1p(np.expm1(nats)[:, None] / self._typical_fading * self._fading)
        spread = np.sqrt((drawn / nats[:, None] - 1) ** 2 @ self._weights)
        self._size_step = (0.6 * spread / math.sqrt(service_frames)).clip(0.001, 0.05)
        columns = int((_SIZE_LAST - _SIZE_FIRST) / self._size_step.min()) + 4
        # Memory that is never touched costs nothing.
        self._nodes = np.zeros((_Q_NODES, _ROWS, columns, 2), np.float32)
        units = self._typical_fading, packet_bits, errors_per_block
        self.nodes = Nodes(self._nodes, self._size_step, *units)
        self._solved = np.empty((0, 3), np.int64)

        sources = source_digest(LossTable)
        self._cache_name = f"loss/{digest(law, self._queue, packet_bits, sources)}"
        self._unsaved = 0
        self._load()

    def loss(
        self, symbols: np.ndarray, snr: np.ndarray, q_inv: np.ndarray, block_error: np.ndarray
    ) -> np.ndarray:
        """The stationary loss of each link. `symbols` is data time x bandwidth."""
        loss, links = np.empty(len(symbols)), np.array([symbols, snr, q_inv, block_error])
        while count := interpolate(self.nodes, links, loss, missing := room_for_missing()):
            self.solve(missing[:count])
        return loss

    def loss_by_chain(self, symbols: float, snr: float, q_inv: float, block_error: float) -> float:
        """One link's loss from a chain of its own, without the table."""
        late, blocks = self._stationary(symbols, snr, q_inv)
        return _with_errors(late, blocks if self.nodes.errors_per_block else 1.0, block_error)

    def save(self) -> None:
        """Keep the nodes solved so far for later runs."""
        if self._unsaved:
            self._load()
            values = self._nodes[tuple(self._solved.T)]
            write_arrays(self._cache_name, {"index": self._solved, "values": values})
            self._unsaved = 0

    def _load(self) -> None:
        if (saved := read_arrays(self._cache_name)) is not None:
            self._nodes[tuple(saved["index"].T)] = saved["values"]
            self._solved = np.unique(np.concatenate([self._solved, saved["index"]]), axis=0)

    def solve(self, missing: np.ndarray) -> None:
        """Fill in these nodes."""
        indices = np.unique(missing, axis=0)
        pool = ThreadPoolExecutor(cores())
        try:
            with progress("Solving queues", len(indices)) as show:
                for done, node in enumerate(pool.map(self._node, indices)):
                    self._nodes[tuple(indices[done])] = node
                    show(done + 1)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # so that Ctrl-C waits for no queue
        self._solved = np.concatenate([self._solved, indices])
        self._unsaved += len(indices)

    def _node(self, index: np.ndarray) -> tuple[float, float]:
        layer, row, column = index
        q_inv, nats = layer * _Q_STEP, math.exp(_ROW_FIRST + _ROW_STEP * row)
        packets = math.exp(_SIZE_FIRST + column * self._size_step[row])
        # Invert _typical_bits, a quartic in the penalty's share r, by Newton's method from above.
        scale = q_inv**2 / (nats * packets * self._packet_bits * LN2)
        r = min(scale**0.5, scale**0.25)
        for _ in range(30 if r else 0):
            r -= (r**2 + r**3 + r**4 - scale) / (2 * r + 3 * r**2 + 4 * r**3)
        symbols = packets * self._packet_bits * LN2 * (1 + r + r * r) / nats
        late, blocks = self._stationary(symbols, math.expm1(nats) / self._typical_fading, q_inv)
        return math.log(late + _FLOOR), blocks

    def _stationary(self, symbols: float, snr: float, q_inv: float) -> tuple[float, float]:
        packets = block_bits(symbols, np.log1p(snr * self._fading), q_inv) / self._packet_bits
        return solve_queue(packets, self._weights, *self._queue)


_shared_table = functools.lru_cache(maxsize=64)(LossTable)


@portable
def _with_errors(late: float, chances: float, block_error: float) -> float:
    return late - (1 - late) * math.expm1(chances * math.log1p(-block_error))


@inlined
def _typical_bits(symbols: float, nats: float, q_inv: float) -> float:
    """Close to `block_bits` on a usable link, but positive and smooth on every link."""
    r = q_inv / (math.sqrt(symbols) * nats)
    return symbols * nats / LN2 / (1 + r + r * r)


@inlined
def _cubic(position: float, nodes: int) -> tuple[int, tuple[float, float, float, float]]:
    """The first of the four nodes around a position on an axis, and their Lagrange weights."""
    position = min(max(position, 1.0), nodes - 2.000001)
    t = position - int(position)
    a, b, c, d = t + 1, t, t - 1, t - 2
    return int(position) - 1, (-b * c * d / 6, a * c * d / 2, -a * b * d / 2, a * b * c / 6)


def room_for_missing() -> np.ndarray:
    return np.empty((4096, 3), np.int64)


@lean_kernel
def interpolate(table: Nodes, links: np.ndarray, loss: np.ndarray, missing: np.ndarray) -> int:
    """Fill `loss` for links given as rows of symbols, SNR, Qinv and block error.

    It is right once no node is listed in `missing`, and returns how many are.
    """
    nodes, size_step, typical_fading, packet_bits, errors_per_block = table
    count = 0
    for k in range(len(loss)):
        symbols, snr, q_inv, block_error = links[0, k], links[1, k], links[2, k], links[3, k]
        loss[k] = 1.0
        nats = math.log1p(snr * typical_fading)
        if not (symbols > 0 and nats > 0):
            continue
        size = math.log(_typical_bits(symbols, nats, q_inv) / packet_bits) - _SIZE_FIRST
        if not size > 0:
            continue
        size = min(size, _SIZE_LAST - _SIZE_FIRST)
        first_layer = min(int(q_inv / _Q_STEP), _Q_NODES - 2)
        upper_weight = min(q_inv / _Q_STEP - first_layer, 1.0)
        first_row, row_weights = _cubic((math.log(nats) - _ROW_FIRST) / _ROW_STEP, _ROWS)
        log_late = blocks = 0.0
        for i in range(4):
            row = first_row + i
            first_column, column_weights = _cubic(size / size_step[row], nodes.shape[2])
            for up in range(2):
                weight = row_weights[i] * (upper_weight if up else 1 - upper_weight)
                for j in range(4):
                    layer, column = first_layer + up, first_column + j
                    if nodes[layer, row, column, 1] == 0 and count < len(missing):
                        missing[count, 0], missing[count, 1], missing[count, 2] = layer, row, column
                        count += 1
                    log_late += weight * column_weights[j] * nodes[layer, row, column, 0]
                    blocks += weight * column_weights[j] * nodes[layer, row, column, 1]
        chances = max(blocks, 1.0) if errors_per_block else 1.0
        loss[k] = _with_errors(math.exp(min(log_late, 0.0)), chances, block_error)
    return count
