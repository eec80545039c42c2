"""Path loss: the paper's, and the models of 3GPP TR 38.901, Table 7.4.1-1."""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from urllcsim.scenarios.tables import ChannelKeys

LIGHT_M_PER_S = 299_792_458.0


class Line(NamedTuple):
    """A loss in dB that is straight in log10 of the 3-D distance in m and the carrier in GHz."""

    at_one_db: float
    distance_db: float
    carrier_db: float
    user_height_db: float = 0.0
    """For each metre above 1.5."""


class Model(NamedTuple):
    lines: tuple[Line, ...]
    """The loss is the largest of these."""
    shadowing_db: float
    decorrelation_m: float
    station_height_m: float
    """Zero for a model that knows no heights."""
    nearest_m: float
    """Shorter distances along the ground count as this."""
    breaks: bool = False
    """Whether the first line steepens to 40 dB a decade at the breakpoint."""


_UMA, _UMI, _INF = Line(28, 22, 20), Line(32.4, 21, 20), Line(31.84, 21.5, 19)

MODELS = {
    "paper": Model((Line(35.3, 37.6, 0),), 0.0, 50.0, 0.0, 10.0),
    "uma-los": Model((_UMA,), 4.0, 37.0, 25.0, 10.0, breaks=True),
    "uma-nlos": Model((_UMA, Line(13.54, 39.08, 20, -0.6)), 6.0, 50.0, 25.0, 10.0, breaks=True),
    "umi-los": Model((_UMI,), 4.0, 10.0, 10.0, 10.0, breaks=True),
    "umi-nlos": Model((_UMI, Line(22.4, 35.3, 21.3, -0.3)), 7.82, 13.0, 10.0, 10.0, breaks=True),
    "inf-los": Model((_INF,), 4.3, 10.0, 8.0, 1.0),
    "inf-sh": Model((_INF, Line(32.4, 23, 20)), 5.9, 10.0, 8.0, 1.0),
    "inf-dh": Model((_INF, Line(33.63, 21.9, 20)), 4.0, 10.0, 8.0, 1.0),
}


class PathLoss:
    """A scenario's model, as the least of a few power laws in the 3-D distance."""

    def __init__(self, channel: ChannelKeys) -> None:
        model, user_m = MODELS[channel.path_loss], channel.user_height_m
        station_m = channel.station_height_m or model.station_height_m
        self._nearest_m = model.nearest_m
        self._above_m = station_m - user_m if model.station_height_m else 0.0
        lines = [
            (
                line.at_one_db
                + line.carrier_db * math.log10(channel.carrier_ghz)
                + line.user_height_db * (user_m - 1.5),
                line.distance_db,
            )
            for line in model.lines
        ]
        if model.breaks:
            breakpoint_m = 4 * (station_m - 1) * (user_m - 1) / wavelength_m(channel)
            decades = math.log10(math.hypot(breakpoint_m, self._above_m))
            at_one_db, distance_db = lines[0]
            lines.append((at_one_db + (distance_db - 40) * decades, 40))
        self._laws = [(10 ** (-at_one_db / 10), -slope_db / 10) for at_one_db, slope_db in lines]

    def gain(self, ground_m: np.ndarray | float) -> np.ndarray:
        """The linear gain at these distances along the ground."""
        distance_m = np.maximum(ground_m, self._nearest_m)
        if self._above_m:
            distance_m = np.hypot(distance_m, self._above_m)
        return reduce(np.minimum, [scale * distance_m**power for scale, power in self._laws])


def wavelength_m(channel: ChannelKeys) -> float:
    return LIGHT_M_PER_S / (channel.carrier_ghz * 1e9)
