"""One frame of the model: arrive, observe, retransmit, grant, transmit, decode, settle.

Allocators differ in their `GrantStage`, and links in their `Radio`. `run_frames` goes through the
stages frame by frame. Where grants *stand*, that is, are semi-persistent, nothing is granted and no
queue depends on another, so `run_users` goes through the others user by user, which is faster.
"""

from typing import Protocol

import numpy as np

from ..mac.grants import Granted
from ..mac.queues import backlog_bits, frames_left
from ..mac.radio import Arrays, Radio, Taken, Tile
from ..numerics.compiling import inlined, lean_kernel
from ..recording.tallies import Log, Outcomes, tally_band, tally_grant, tally_presence


class GrantStage(Protocol):
    """All in which allocators differ. It is a NamedTuple, decorated `with_methods`."""

    def observe(self, row: int, t: int, frame: int, fading: float, bits: float, left: int) -> None:
        """Note a queue's backlog in `bits` and its frames `left`, in the tile's frame `t`."""

    def grant(
        self, radio: Radio, arrays: Arrays, tile: Tile, t: int, rows: np.ndarray, taken: Taken
    ) -> Granted:
        """Set grants and their blocks, and move those who hold one to the front of `rows`.

        `rows` begins with the queues that hold packets, and ends with their number.
        """


@lean_kernel
def run_frames(
    arrays: Arrays,
    radio: Radio,
    log: Log,
    tile: Tile,
    stage: GrantStage,
    rows: np.ndarray,
    start: int,
    stop: int,
) -> int:
    """Serve the tile's frames `start` to `stop`, and return the one that is next or that failed.

    After each frame the next is opened, so that Python can be asked about it between two calls;
    from -1, the first is. `rows` keeps the busy queues meanwhile, with their number at its end.
    """
    for t in range(start, stop):
        if t >= 0:
            total_hz, scaled = serve_frame(arrays, radio, log, tile, stage, rows, t)
            if total_hz < 0:
                return t
            tally_band(log, total_hz, scaled)
        if t + 1 < tile.fading.shape[1]:
            open_frame(arrays, radio, tile, stage, rows, t + 1)
    for row in range(len(arrays.queues)):
        tally_presence(arrays.tallies[row], arrays.links[row].distance_m, stop - max(start, 0))
    return stop


@inlined
def open_frame(
    arrays: Arrays, radio: Radio, tile: Tile, stage: GrantStage, rows: np.ndarray, t: int
) -> None:
    """Packets arrive, and the queues that hold any are observed."""
    frame, busy = tile.first_frame + t, np.uint64(0)
    for row in range(len(arrays.queues)):  # without a branch, which could not be predicted
        queue, rows[busy] = arrays.queues[row], row
        busy += np.uint64((queue.batches | queue.injected | tile.arrivals[row, t]) != 0)
    rows[-1] = busy
    for row in rows[:busy]:
        queue, batches = arrays.queues[row], arrays.batches[row]
        arrays.tallies[row].generated += radio.enter(arrays, tile, row, t)
        waiting = backlog_bits(queue, batches), frames_left(queue, batches, frame)
        stage.observe(row, t, frame, radio.known_fading(arrays, tile, row, t), *waiting)


@inlined
def serve_frame(
    arrays: Arrays,
    radio: Radio,
    log: Outcomes,
    tile: Tile,
    stage: GrantStage,
    rows: np.ndarray,
    t: int,
) -> tuple[float, bool]:
    """Retransmit, grant and transmit in a frame that is open.

    Returns the bandwidth in use, or -1 if the allocator is at fault; and whether it was scaled.
    """
    queues, batches, grants = arrays.queues, arrays.batches, arrays.grants
    frame, busy = tile.first_frame + t, int(np.int64(rows[-1]))
    taken = radio.retransmit(arrays, log, tile, t)
    granted, scaled = stage.grant(radio, arrays, tile, t, rows, taken)
    if granted < 0:
        return -1.0, False
    total_hz, sending = taken.bandwidth_hz, radio.sending_frames(frame, 1)
    for n in range(max(busy, granted)):
        row, bits = rows[n], 0.0
        if n < granted:
            total_hz, bits = total_hz + grants[row].bandwidth_hz, grants[row].block_bits
            tally_grant(arrays.tallies[row], grants[row], sending)
        if queues[row].batches and (bits or frames_left(queues[row], batches[row], frame) == 1):
            radio.transmit(arrays, log, tile, row, t, bits)
    return total_hz, scaled


@lean_kernel
def run_users(
    arrays: Arrays, radio: Radio, log: Log, tile: Tile, batches: np.ndarray, blocks: np.ndarray
) -> None:
    """Serve the whole tile under the grants that stand. The last two are working space."""
    sending = radio.sending_frames(tile.first_frame, len(blocks))
    for row, tally in enumerate(arrays.tallies):
        radio.serve_alone(arrays, log, tile, row, batches, blocks)
        tally_presence(tally, arrays.links[row].distance_m, len(blocks))
        tally_grant(tally, arrays.grants[row], sending)
