"""What the step asks of a radio, in compiled code, and the arrays that it hands over."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from .queues import Record


class Arrays(NamedTuple):
    """The arrays of the `State` that the step works on, under their names there."""

    users: np.ndarray
    links: np.ndarray
    queues: np.ndarray
    batches: np.ndarray
    grants: np.ndarray
    tallies: np.ndarray
    radio: Any
    """The radio's own, such as blocks in flight; None if it has none."""


class Tile(NamedTuple):
    """The draws for some users and frames, few enough to stay in the CPU's cache."""

    first_frame: int
    arrivals: np.ndarray
    """Packets, by user and frame."""
    fading: np.ndarray
    """By frame, in a row for each subband of each user."""
    sizes_bits: np.ndarray
    """The table that a queue points into if its packets differ in size."""
    radio: Any
    """The radio's own, such as CSI reports; None if it has none."""


class Taken(NamedTuple):
    """The part of a frame that new blocks cannot have."""

    bandwidth_hz: float
    power_w: float
    is_all: bool
    """As in an uplink TTI."""


class Radio(Protocol):
    """All in which links differ. It is a NamedTuple, decorated `with_methods`.

    `row` is a user, `t` a frame of the tile, and `log` the `Outcomes` that packets are settled in.
    `own` is `Arrays.radio`, and `report` a scheduler's record of the user.
    """

    @property
    def link(self) -> Any:
        """The link model, with its `noise_w_per_hz` and `resource_block_hz`."""

    def sending_frames(self, first_frame: int, frames: int) -> int:
        """Of so many, those in which a grant can be used."""

    def enter(self, arrays: Arrays, tile: Tile, row: int, t: int) -> int:
        """Queue the frame's packets, and return how many."""

    def known_fading(self, arrays: Arrays, tile: Tile, row: int, t: int) -> float:
        """Bring what the station knows of a busy user up to date, and return the fading in it."""

    def retransmit(self, arrays: Arrays, log: Any, tile: Tile, t: int) -> Taken:
        """Send again the failed blocks that are due."""

    def expected_nats(self, mean_sinr: float, fading: float) -> float:
        """ln(1 + SINR) at the fading that the station knows."""

    def acknowledge(self, own: Any, row: int, report: Record) -> None:
        """Show a scheduler the `acks` and `nacks` that `known_fading` has collected."""

    def need_hz(self, own: Any, row: int, report: Record, bits: float, q_inv: float) -> float:
        """The share of a band that carries so many bits, for a target BLER of Q(`q_inv`)."""

    def whole_blocks_hz(self, bandwidth_hz: float) -> float:
        """What `need_hz` gave, as it can be granted."""

    def fill_share(self, own: Any, row: int, report: Record) -> float:
        """The bits of the block in `report.granted_hz`, which it may cut to what is used."""

    def fill_grants(self, arrays: Arrays, tile: Tile, t: int, busy: Any, free_hz: float) -> None:
        """Set `block_bits` in the grants of the `busy` rows, which Python has given."""

    def transmit(self, arrays: Arrays, log: Any, tile: Tile, row: int, t: int, bits: float) -> None:
        """Send a block of so many bits, if any, and drop the packets whose time is up."""

    def serve_alone(
        self, arrays: Arrays, log: Any, tile: Tile, row: int, batches: Any, blocks: Any
    ) -> None:
        """All of the above for the whole tile, under a grant that stands.

        The last two are working space: for a queue with all of the tile's arrivals, and for blocks.
        """

    def state_of_path(self, own: Any, path: int) -> Any:
        """`Arrays.radio` for one path of an estimate, from arrays that are by path first."""

    def draws_of_path(self, draws: Any, first_frame: int, t: int, span: int, salt: int) -> Any:
        """`Tile.radio` for one path in frame `t` alone, from the interface's `window_draws`."""

    def copy_state(self, own: Any, parent: int, child: int, row: int) -> None:
        """From one of those paths to another."""

    def forget_report(self, own: Any, row: int) -> None:
        """Read it again when it is next needed, since the user's fading has been replaced."""

    def forget(self, own: Any, row: int) -> None:
        """Give up a user's blocks in flight, as it leaves."""
