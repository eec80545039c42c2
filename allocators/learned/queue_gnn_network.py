"""The network of `queue-gnn`, in torch and again in Numba. A test holds the two equal."""

import functools
import math
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn

from urllcsim.simulator import Link
from urllcsim.simulator.link.rate import log_1p
from urllcsim.simulator.mac.policy import CALLBACK, REPORT, Policy
from urllcsim.simulator.numerics.compiling import compile_callback, inlined

from .layers import GnnLayer
from .queue_gnn_blocks import allowance_of, carries_singly, fresh_bits, keep_accounts, staked_error

_OWN, _CONTEXT, _WIDTH = 6, 4, 8
_FEATURES = _OWN + _CONTEXT
_HEADS = STAKE, HOLD_FRESH, HOLD_ALL = range(3)
_LOAD, _DUE = _WIDTH, _WIDTH + 2  # among the heads' inputs
_FADING_SCALE, _NATS_SCALE = 2.0, 5.0  # so that each feature spreads over about one
_HEAD_SCALES = 3.0, 6.0, 3.0  # a stake spans many powers of e, and a hold several frames
_MOST_LOAD = 3.0  # a band that is further behind looks no worse
_LAYOUT = np.dtype(
    [
        *((name, "f8") for name in ("service_frames", "packet_bits", "antennas")),
        *((name, "f8") for name in ("packets_per_frame", "max_loss")),
        ("first", "f8", (1 + 2 * _FEATURES, _WIDTH)),
        ("second", "f8", (1 + 2 * _WIDTH, _WIDTH)),
        ("last", "f8", (_WIDTH,)),
        ("heads", "f8", (len(_HEADS), 1 + _WIDTH + _CONTEXT)),
    ]
)


class QueueNetwork(nn.Module):
    """From the queues that hold packets, each argument of shape (..., K), to what each is sent.

    Two mean-GNN layers give a correction to the order by deadline, which starts at zero, and
    three heads: the logit of the stake, for how many frames packets behind the oldest are held,
    and, if positive, that the whole queue is. No feature grows with K: the rate a hertz, which
    falls as the band widens, is relative to its mean, and loads are shares of the band.

    A head whose weights are all zero changes nothing, and that is how an absent one loads.
    """

    units: Tensor

    def __init__(self, link: Link) -> None:
        super().__init__()
        self.first, self.second = GnnLayer(_OWN, _WIDTH), GnnLayer(_WIDTH, _WIDTH)
        self.last = nn.Linear(_WIDTH, 1, bias=False)
        self.context = nn.Linear(_CONTEXT, _WIDTH, bias=False)
        self.heads = nn.Linear(_WIDTH + _CONTEXT, len(_HEADS))
        for weights in self.last.weight, self.context.weight, self.heads.weight:
            nn.init.zeros_(weights)
        with torch.no_grad():  # at first: stake more under load, and hold when deadlines clash
            self.heads.weight[STAKE, _LOAD], self.heads.weight[HOLD_FRESH, _DUE] = 2.0, 1.0
            self.heads.bias.copy_(torch.tensor([-0.5, -0.5, -0.3]))
        units = link.scenario.service_frames, link.packet_bits, link.scenario.cell.antennas
        self.register_buffer("units", torch.tensor(units, dtype=torch.float32))
        self.packets_per_frame = link.arrivals.packets_per_frame
        self.max_loss = link.scenario.qos.max_loss

    def load_state_dict(self, state_dict: Any, strict: bool = True, assign: bool = False) -> Any:
        optional = "context.weight", "heads.weight", "heads.bias"
        absent = {name: torch.zeros_like(self.get_parameter(name)) for name in optional}
        return super().load_state_dict(absent | state_dict, strict, assign)

    def forward(
        self,
        frames_left: Tensor,
        backlog_bits: Tensor,
        fading: Tensor,
        nats: Tensor,
        need: Tensor,
        fresh_bits: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """The priorities, (..., K), and the heads, (..., K, 3)."""
        service_frames, packet_bits, antennas = self.units
        slack, packets = frames_left / service_frames, backlog_bits / packet_bits
        own = (
            4 * slack - 2,
            2 / frames_left - 1,
            2 * packets.log1p() - 2,
            2 * (packets.ceil() - packets),  # what has been sent of the oldest packet
            _FADING_SCALE * (2 * (fading / antennas).log1p() - 2 * math.log(2)),
            _NATS_SCALE * (nats / nats.mean(-1, keepdim=True) - 1),
        )
        # Shares of the band: for all within half a deadline, for each by its own, for those due.
        loads = 2 * need / service_frames, need / frames_left, need * (frames_left == 1)
        totals = (load.sum(-1, keepdim=True).clamp(max=_MOST_LOAD) for load in loads)
        context = torch.stack(
            [*(2 * total.expand_as(need) - 1 for total in totals), 2 * fresh_bits / backlog_bits],
            -1,
        )
        hidden = (self.first(torch.stack(own, -1)) + self.context(context)).relu()
        hidden = self.second(hidden).relu()
        heads = torch.tensor(_HEAD_SCALES) * self.heads(torch.cat([hidden, context], -1))
        return self.last(hidden).squeeze(-1) - slack, heads

    @torch.no_grad()
    def packed(self) -> np.ndarray:
        """All that `_decide` needs, as one record."""
        first, second = self.first, self.second
        heads = torch.column_stack([self.heads.bias, self.heads.weight]).double()
        max_loss = self.max_loss if heads[STAKE].any() else 0.0  # with none, nothing is staked
        unpooled = torch.zeros_like(self.context.weight)
        inputs = first.own.weight, self.context.weight, first.neighbours.weight, unpooled
        tensors = (
            torch.column_stack([first.own.bias, *inputs]).T,
            torch.column_stack([second.own.bias, second.own.weight, second.neighbours.weight]).T,
            self.last.weight[0].detach(),
            torch.tensor(_HEAD_SCALES)[:, None] * heads,
        )
        numbers = *self.units.tolist(), self.packets_per_frame, max_loss
        return np.array([(*numbers, *(each.numpy() for each in tensors))], _LAYOUT)

    def policy(self) -> Policy:
        """The network with its present weights, as a scheduler's policy."""
        packed = self.packed()
        return Policy(_callback().address, packed.view(np.uint8), bool(packed["heads"].any()))


@functools.cache
def _callback() -> Any:
    return compile_callback(_rank, CALLBACK, _rank)


def _rank(weights_at: Any, reports_at: Any, users: int, busy_at: Any, count: int) -> int:
    return _decide(
        numba.carray(reports_at, users, REPORT),
        numba.carray(busy_at, count, np.uint64),
        numba.carray(weights_at, 1, _LAYOUT)[0],
    )


@inlined
def _decide(queues: np.ndarray, busy: np.ndarray, weights: Any) -> bool:
    """`QueueNetwork.forward` for the rows `busy`, and their blocks. False if any gave NaN."""
    service_frames, packet_bits = weights.service_frames, weights.packet_bits
    allowance = allowance_of(weights.max_loss, len(queues))
    mean_nats = load = pace = due = 0.0
    for row in busy:
        queue = queues[row]
        keep_accounts(queue, packet_bits, allowance)
        mean_nats += queue.nats / len(busy)
        load += 2 * queue.need / service_frames
        pace += queue.need / queue.frames_left
        due += queue.need * (queue.frames_left == 1)

    rows = np.empty((3, len(busy) + 1, _FEATURES))  # a layer's values, and a row for their mean
    for k, row in enumerate(busy):
        queue = queues[row]
        packets = queue.backlog_bits / packet_bits
        rows[0, k, 0] = 4 * queue.frames_left / service_frames - 2
        rows[0, k, 1] = 2 / queue.frames_left - 1
        rows[0, k, 2] = 2 * log_1p(packets) - 2
        rows[0, k, 3] = 2 * (np.ceil(packets) - packets)
        fading = queue.fading / weights.antennas
        rows[0, k, 4] = _FADING_SCALE * (2 * log_1p(fading) - 2 * math.log(2))
        rows[0, k, 5] = _NATS_SCALE * (queue.nats / mean_nats - 1)
        rows[0, k, 6] = 2 * min(load, _MOST_LOAD) - 1
        rows[0, k, 7] = 2 * min(pace, _MOST_LOAD) - 1
        rows[0, k, 8] = 2 * min(due, _MOST_LOAD) - 1
        rows[0, k, 9] = 2 * fresh_bits(queue, service_frames, np.inf) / queue.backlog_bits
    _gnn_layer(rows[0], _FEATURES, weights.first, rows[1])
    _gnn_layer(rows[1], _WIDTH, weights.second, rows[2])

    valid = True
    may_hold_fresh = carries_singly(queues, busy, packet_bits, weights.packets_per_frame)
    for k, row in enumerate(busy):
        queue = queues[row]
        queue.priority = -queue.frames_left / service_frames
        for j in range(_WIDTH):
            queue.priority += weights.last[j] * rows[2, k, j]
        valid &= not math.isnan(queue.priority)
        queue.held_bits, frames = 0.0, _head(weights.heads, HOLD_FRESH, rows, k)
        if queue.frames_left > 1 and _head(weights.heads, HOLD_ALL, rows, k) > 0:
            queue.held_bits = queue.backlog_bits
        elif frames > 0 and may_hold_fresh:
            queue.held_bits = fresh_bits(queue, service_frames, frames)
        if allowance:
            stake = _head(weights.heads, STAKE, rows, k)
            queue.block_error = staked_error(queue, packet_bits, allowance, stake)
    return valid


@inlined
def _head(heads: np.ndarray, head: int, rows: np.ndarray, k: int) -> float:
    value = heads[head, 0]
    for j in range(_WIDTH):
        value += heads[head, 1 + j] * rows[2, k, j]
    for i in range(_CONTEXT):
        value += heads[head, 1 + _WIDTH + i] * rows[0, k, _OWN + i]
    return value


@inlined
def _gnn_layer(features: np.ndarray, inputs: int, weights: np.ndarray, out: np.ndarray) -> None:
    """`GnnLayer` and ReLU. `weights` holds the bias, the own rows, then the neighbours' rows."""
    users = len(features) - 1
    share = 1 / users
    for i in range(inputs):
        total = 0.0
        for k in range(users):
            total += features[k, i]
        features[users, i] = total * share
    for j in range(_WIDTH):
        pooled = weights[0, j]
        for i in range(inputs):
            pooled += weights[1 + inputs + i, j] * features[users, i]
        for k in range(users):
            value = pooled
            for i in range(inputs):
                value += (weights[1 + i, j] - share * weights[1 + inputs + i, j]) * features[k, i]
            out[k, j] = max(value, 0.0)
