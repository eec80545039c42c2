"""A table of the times at which packets were sent, for `traffic.model = "replay"`."""

from typing import NamedTuple

import numpy as np

from urllcsim.base.cache import Arrays, cached_arrays, digest
from urllcsim.base.source import source_digest

from .tables import TrafficKeys
from .traces.files import fingerprint
from .traces.layout import Layout, as_pairs


class PacketTimes(NamedTuple):
    time_s: np.ndarray
    """From the file's first packet, to the microsecond; flow by flow, each in order of time."""
    size_bytes: np.ndarray
    """Beside `time_s`: the file's sizes, or `traffic.packet_bytes` if given or there are none."""
    bounds: np.ndarray
    """Flow n has `time_s[bounds[n]:bounds[n + 1]]`. Flows are in the order of their names."""
    loop_s: float
    """The file's length, plus the busiest flow's mean gap before it starts again."""
    source: str
    """Changes whenever the file, or the way to read it, does."""
    notes: tuple[str, ...]
    """How the file was understood."""


def read_packet_times(traffic: TrafficKeys) -> PacketTimes:
    """Read `traffic.file`, which has a row for each packet, in any order. The result is cached."""
    path = traffic.file
    assert path is not None
    layout = Layout(
        "traffic", as_pairs(traffic.columns), as_pairs(traffic.only), traffic.ticks_per_s
    )
    sizes = traffic.packet_bytes, traffic.sizes_from_file

    def read() -> Arrays:
        from .traces.capture import read_capture  # loads Arrow

        return read_capture(path, layout, *sizes)

    source = digest(fingerprint(path), layout, sizes, source_digest(read_packet_times))
    arrays = cached_arrays(f"packets/{source}", read)
    return PacketTimes(
        arrays["time_s"],
        arrays["size_bytes"],
        arrays["bounds"],
        float(arrays["loop_s"]),
        source,
        tuple(f"{path.name}: {note}" for note in arrays["notes"].tolist()),
    )
