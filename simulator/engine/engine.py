"""The users' state, the models that draw for them, and the calls of the compiled step."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from urllcsim.scenarios import InputError, Scenario
from urllcsim.scenarios.limits import MAX_USERS
from urllcsim.scenarios.movement import peak_users

from ..link.rate import q_inverse
from ..mac.answers import Allocation
from ..mac.grants import GRANT, coding_of, grant_answer
from ..mac.queues import QUEUE
from ..mac.radio import Arrays, Tile
from ..numerics.compiling import call
from ..numerics.cores import side_by_side
from ..numerics.draws import user_key
from ..radio import air_interface
from ..recording.recorder import Recorder
from ..recording.tallies import TALLY, Log
from .group import Group
from .state import LINK, PLACE, USER, State
from .step import GrantStage, run_frames, run_users

TILE_CELLS = 32_768
"""The user-frames that are drawn at a time."""

_TILES_WORTH_A_THREAD = 2


class Engine:
    """Knows no allocator and no clock: it is told who is there, and given numbers to serve with.

    `block_errors` is each class's target BLER, or 0 to leave it to the link. Grants are
    `reserved` if they are semi-persistent. Unless it `draws_arrivals`, packets come
    as `state["arrived"]` says, and frames are served one by one.
    """

    def __init__(
        self,
        scenario: Scenario,
        seed: int,
        block_errors: Sequence[float],
        *,
        reserved: bool = False,
        threads: int = 1,
        tile_cells: int = TILE_CELLS,
        draws_arrivals: bool = True,
    ) -> None:
        self.scenario, self.seed = scenario, seed
        self.air = air = air_interface(scenario, reserved)
        self.traffic, self.fading, self.radio = air.traffic, air.fading, air.radio
        self.link, self.queue_rows = air.radio.link, air.queue_rows
        self.threads, self.tile_cells = threads, tile_cells
        self._draws_arrivals, self._band_hz = draws_arrivals, scenario.cell.band_hz
        self.sizes_bits = np.concatenate([model.sizes_bits for model in self.traffic])
        self.coding = np.array([(error, q_inverse(error)) for error in block_errors])
        self._coding_is_default = True

        self.state = state = State()
        records: Any = USER, LINK, QUEUE, (air.batch, (self.queue_rows,)), GRANT, TALLY
        for name, dtype in zip(Arrays._fields, records, strict=False):
            state.declare(name, dtype)
        for name, dtype in ("places", PLACE), ("speeds", float), ("arrived", np.int32):
            state.declare(name, dtype)
        models: list[Any] = [*self.traffic, self.fading, air]
        self._model_state = [
            [state.declare(f"model {m}, array {n}", dtype) for n, dtype in enumerate(model.state)]
            for m, model in enumerate(models)
        ]
        self.peak_users = peak_users(scenario)
        self.recorder = Recorder(scenario, state, self.peak_users, threads)
        self.was_injected = False
        self.injections: list[tuple[int, int]] = []
        """The ids and packets of those injected since the last span."""
        self.reservations = 0
        """How many times grants have been set to stand."""
        self._reserved = 0.0, False
        self._next_id = 0
        self._present: Group | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_present": None}  # views, which a copy makes afresh

    @property
    def present(self) -> Group:
        """All users in the cell."""
        if self._present is None:
            self._present = Group(self.state, range(len(self.state)), self._model_state, self.air)
        return self._present

    def row_of(self, user_id: int) -> int | None:
        ids = self._present.user_id if self._present else self.state["users"]["id"]
        row = int(ids.searchsorted(user_id))
        return row if row < len(ids) and ids.item(row) == user_id else None

    def add_user(self, number: int, user_class: int, frame: int) -> int:
        """Add a row and return the user's id. Its `number` and the seed fix all of its draws."""
        state = self.state
        # Twice the scenario's limits, which are for the mean where users drive through.
        most = min(2 * MAX_USERS, 2 * self.air.max_users, self.fading.max_users)
        if len(state) >= most:
            raise InputError(
                f"The cell holds at most {most:,} users with this deadline, traffic and fading"
            )
        row, key = state.add(), user_key(self.seed, number)
        state["users"][row] = self._next_id, key, user_class
        state["grants"][row] = (0, 0, *self.coding[user_class], 0)
        state["queues"][row] = self.empty_queue(user_class, key, frame)
        self.air.join(self.air.arrays([state[n] for n in self._model_state[-1]]), row, user_class)
        self._present, self._next_id = None, self._next_id + 1
        return self._next_id - 1

    def empty_queue(self, user_class: int, key: int, frame: int) -> np.ndarray:
        """The `QUEUE` record of a user whose traffic begins in this frame."""
        traffic, queue = self.traffic[user_class], np.zeros((), QUEUE)
        of_class = traffic.scenario
        queue["service_frames"], queue["packet_bits"] = of_class.service_frames, traffic.packet_bits
        queue["errors_per_block"] = of_class.qos.errors == "per-block"
        if len(traffic.sizes_bits):
            first = sum(len(model.sizes_bits) for model in self.traffic[:user_class])
            cycle = np.add(first, traffic.size_cycle(key, frame))
            queue["sizes_start"], queue["sizes_stop"], queue["next_size"] = cycle
        return queue

    def remove_user(self, row: int) -> None:
        self.recorder.leave(slice(row, row + 1))
        self.state.remove(row)
        self._present = None

    def inject(self, row: int, packets: int) -> None:
        """Add packets to a user's traffic in the next frame."""
        self.state["queues"]["injected"][row] += packets
        self.was_injected |= packets > 0
        self.injections += [(self.state["users"]["id"].item(row), packets)] * (packets > 0)

    def set_block_errors(self, block_error: Any) -> None:
        """Code blocks for these targets, or with None for each class's own."""
        if block_error is not None:
            grants = self.state["grants"]
            grants["block_error"], grants["q_inv"] = coding_of(block_error)
        elif not self._coding_is_default:
            grants = self.state["grants"]
            grants["block_error"], grants["q_inv"] = self.coding[self.present.user_class].T
        self._coding_is_default = block_error is None

    def reserve(self, answer: Allocation) -> None:
        """Make a checked answer the grants that stand."""
        limits = self.link.resource_block_hz, self._band_hz
        self._reserved = grant_answer(self.state["grants"], *answer[:2], *limits)
        self.set_block_errors(answer.block_error)
        self.reservations += 1

    def serve_reserved(self, frames: range) -> None:
        """Serve these frames under the grants that stand, on as many threads as it is worth."""
        present = self.present
        rows = present.rows
        worth = len(rows) * len(frames) // (_TILES_WORTH_A_THREAD * self.tile_cells)
        if (threads := min(self.threads, len(rows), worth)) > 1:
            shares = enumerate(pieces(rows, -(-len(rows) // threads)))
            side_by_side([partial(self._serve_rows, *share, frames) for share in shares])
        elif len(rows) * len(frames) > self.tile_cells:
            self._serve_rows(0, rows, frames)
        else:
            self._serve_tile(self.recorder.log(0, len(rows)), present, frames)
        self.recorder.note_band(self._reserved[0], self._reserved[1] * len(frames))

    def serve_shared(self, frames: range, stage: GrantStage) -> int | None:
        """Serve these frames under a compiled grant stage. Returns a frame in which it failed."""
        present, users = self.present, len(self.state)
        self.set_block_errors(None)
        self._coding_is_default = False  # a policy may choose its own
        given = present.arrays, self.radio, self.recorder.log(0, users)
        rows = np.empty(users + 1, np.uint64)
        for stretch in pieces(frames, self.tile_cells // users):
            tile = self.draw(present, stretch)
            t = call(run_frames, *given, tile, stage, rows, -1, len(stretch))
            if t < len(stretch):
                return stretch[t]
        return None

    def draw(self, group: Group, frames: range) -> Tile:
        shape, first = (len(group.rows), len(frames)), frames.start
        if self._draws_arrivals:
            arrivals = np.empty(shape, np.int32)
            for model, users in zip(self.traffic, group.of_model, strict=False):
                model.draw(users, first, arrivals)
        else:
            arrivals, group.arrived[:] = group.arrived.reshape(shape).copy(), 0
        fading = np.empty((shape[0] * self.air.subbands, shape[1]))
        self.fading.draw(group.of_model[-1], first, fading)
        own = self.air.draws(group.of_model, group.radio_state, first, fading)
        return Tile(first, arrivals, fading, self.sizes_bits, own)

    def _serve_rows(self, thread: int, rows: range, frames: range) -> None:
        log = self.recorder.log(thread, len(rows))
        for stretch in pieces(frames, self.tile_cells):
            for some in pieces(rows, self.tile_cells // len(stretch)):
                self._serve_tile(log, self.present.part(some), stretch)

    def _serve_tile(self, log: Log, group: Group, frames: range) -> None:
        tile, room = self.draw(group, frames), self.queue_rows + len(frames)
        if len(self.sizes_bits):  # each packet may be a batch of its own
            room += tile.arrivals.sum(axis=1).max()
        working_space = np.empty(room, self.air.batch), np.empty(len(frames))
        call(run_users, group.arrays, self.radio, log, tile, *working_space)


def pieces(whole: range, length: int) -> Iterator[range]:
    length = max(1, length)
    return (whole[start : start + length] for start in range(0, len(whole), length))
