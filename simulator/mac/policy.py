"""A compiled scheduling policy: what it sees and chooses, and how the step calls it."""

from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..numerics.compiling import inlined


class Queue(NamedTuple):
    """What a policy sees of one user who has packets waiting. It is read-only."""

    frame: int
    user_id: int
    user_class: int
    frames_left: int
    """Service frames left to the oldest packet, this one included."""
    last_served: int
    """The last frame in which it was sent a block; -1 if never."""
    gain: float
    fading: float
    """In this frame; on the NR link, the mean of the subbands in its latest CSI report."""
    nats: float
    """ln(1 + SINR) at that fading, to which its rate a hertz is proportional."""
    backlog_bits: float
    average_bits: float
    """Bits sent a frame, averaged over about the last 100 frames."""
    acks: int = 0
    """NR: first transmissions that it has acknowledged since the last frame in which it waited."""
    nacks: int = 0
    """NR: those that it has reported as failed."""
    target_bler: float = 0.0
    """What the scheduler's `target_bler` last gave for it."""


_SHOWN = [(name, np.dtype(kind)) for name, kind in list(Queue.__annotations__.items())[:-1]]
REPORT = np.dtype(
    [
        *_SHOWN,
        ("sinr", "f8"),  # before fading
        ("q_inv", "f8"),  # Qinv of its class's target BLER
        ("priority", "f8"),
        ("block_q_inv", "f8"),  # Qinv of `block_error`
        ("granted_hz", "f8"),
        ("granted_bits", "f8"),
        # For a policy that `chooses_blocks`:
        ("need", "f8"),  # the share of the band that would empty the queue, at `q_inv`
        ("block_error", "f8"),  # the block's target BLER; at first its class's
        ("held_bits", "f8"),  # the newest bits of the backlog, for which no bandwidth is asked
        ("memory", "f8", (10,)),  # the policy's own; at first zero
    ]
)
"""A scheduler's record of one user: the fields of `Queue`, and the working of its grant."""

CALLBACK = types.int64(types.voidptr, types.voidptr, types.int64, types.voidptr, types.int64)
"""It takes its parameters, the reports and their number, and the busy rows and theirs. It sets
`priority` in those rows, and returns whether it could."""


class Policy(NamedTuple):
    """Passed by address, so that the step is compiled once for all policies."""

    address: int
    """Of a `CALLBACK`."""
    parameters: np.ndarray
    """Bytes, which only the callback knows how to read."""
    chooses_blocks: bool = False
    """Whether it may also set `block_error` and `held_bits`, which stand until it sets them again.

    It is then called in every frame, not only when the band is short, and finds in `granted_bits`
    the block that came of its last choice.
    """


@inlined
def call_policy(policy: Policy, reports: np.ndarray, busy: np.ndarray) -> int:
    arrays = reports.ctypes.data, len(reports), busy.ctypes.data, len(busy)
    return _call(policy.address, (policy.parameters.ctypes.data, *arrays))


@intrinsic
def _call(_context, address, words):  # type: ignore[no-untyped-def]
    def call(context, builder, _signature, arguments):  # type: ignore[no-untyped-def]
        kinds = [context.get_value_type(kind) for kind in CALLBACK.args]
        values = [builder.extract_value(arguments[1], n) for n in range(len(kinds))]
        values = [
            builder.inttoptr(value, kind) if kind.is_pointer else value
            for value, kind in zip(values, kinds, strict=True)
        ]
        callback = ir.PointerType(ir.FunctionType(ir.IntType(64), kinds))
        return builder.call(builder.inttoptr(arguments[0], callback), values)

    return types.int64(address, words), call
