"""CSI reports: the fading that users measure in every period, and the station learns later."""

from collections.abc import Sequence

import numpy as np

from urllcsim.scenarios import Scenario

from ..numerics.compiling import kernel


class CsiReports:
    """Report n is measured in frame n x period, and holds from a delay later until the next does.

    Until its first report arrives, a newcomer is known by the fading that it joined with. One cell
    has no interference, so `measured` and `full-load` reports are the same.
    """

    def __init__(self, scenario: Scenario) -> None:
        nr = scenario.nr
        self.period_frames, self.delay_frames = 1, 0
        if nr and nr.csi != "perfect":
            self.period_frames = max(1, scenario.frame.count(nr.csi_period_ms / 1e3))
            self.delay_frames = scenario.frame.count(nr.csi_delay_ms / 1e3)
        on_the_way = self.delay_frames // self.period_frames + 2
        self.state = np.dtype((float, (scenario.subbands, on_the_way))), np.dtype(bool)
        """For each user: a ring of its latest reports, and whether it has made any."""

    def holding(
        self, fading: np.ndarray, first_frame: int, state: Sequence[np.ndarray]
    ) -> np.ndarray:
        """The reports that hold during these frames, which must follow those of the last call."""
        ring, has_begun = state
        return _holding(fading, first_frame, self.period_frames, self.delay_frames, ring, has_begun)


@kernel
def _holding(
    fading: np.ndarray,
    first_frame: int,
    period: int,
    delay: int,
    ring: np.ndarray,
    has_begun: np.ndarray,
) -> np.ndarray:
    (users, subbands, kept), last_frame = ring.shape, first_frame + fading.shape[1] - 1
    first, stop = (first_frame - delay) // period, (last_frame - delay) // period + 1
    first_new, stop_new = -(-first_frame // period), last_frame // period + 1
    reported = np.empty((len(fading), stop - first))
    for user in range(users):
        for subband in range(subbands):
            row, latest = user * subbands + subband, ring[user, subband]
            if not has_begun[user]:
                latest[:] = fading[row, 0]
            for n in range(first, min(stop, first_new)):
                reported[row, n - first] = latest[n % kept]
            for n in range(max(first, first_new), stop):
                reported[row, n - first] = fading[row, n * period - first_frame]
            for n in range(max(first_new, stop_new - kept), stop_new):
                latest[n % kept] = fading[row, n * period - first_frame]
        has_begun[user] = True
    return reported
