"""A table with a row for each packet, as Wireshark, tshark, ns-3 or anyone's own log gives it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from urllcsim.base.cache import Arrays
from urllcsim.base.errors import InputError

from ..limits import MAX_PACKET_BYTES
from .columns import Columns
from .files import first_bytes
from .layout import Layout, Request, split_unit
from .parquet import read_parquet
from .sheet import read_sheet
from .times import DATE_HEADINGS, seconds, unit_is_stated

_HEADINGS = {
    "time": ["time", "timestamp", "arrival_time", "arrival", "frame.time_relative", "t",
             "frame.time_epoch", "frame.time"],
    "gap": [],
    "date": DATE_HEADINGS,
    "flow": ["flow", "flow_id", "user", "user_id", "ue", "device", "ue_id", "device_id", "imsi",
             "rnti"],
    "size": ["packet_bytes", "packet_size", "size", "length", "frame.len", "bytes", "len",
             "packet_length"],
    # The rest help to understand the table, and the user cannot name them.
    "cell": ["cell_id"],
    "destination": ["destination", "ip.dst", "ipv6.dst", "dst"],
    "number": ["no.", "frame.number"],
}  # fmt: skip
_ADVICE = (
    "Put the heading time_s, time_ms or time_us above the packets' times, or say which column is "
    "which, as in traffic.columns = {{time = {}, size = {}, flow = {}}}. Only time is needed; "
    "write gap in its place for the times since the row above."
)
_PCAP_STARTS = [bytes.fromhex(start) for start in ("d4c3b2a1", "a1b2c3d4", "4d3cb2a1", "a1b23c4d")]
_BITS = {None: 8, "byte": 8, "bytes": 8, "octets": 8, "bit": 1, "bits": 1}


def read_capture(path: Path, layout: Layout, packet_bytes: int, sizes_from_file: bool) -> Arrays:
    """The arrays of a `PacketTimes`."""
    every_row = _read_columns(path, layout, sizes_from_file)
    columns, kept = every_row.chosen_rows()
    time_key = "gap" if "gap" in columns else "time"
    if time_key == "gap":
        time_s = _from_gaps(every_row)[kept]
    else:
        columns.require("time")
        time_s = seconds(columns, "time")
    flow = _flows(columns, len(time_s))
    notes = [] if layout.names(time_key) else _check_order(columns, time_s, flow)
    if "flow" not in columns and not layout.names("flow"):
        notes.append("If a column tells flows apart, name it as traffic.columns.flow.")
    if not unit_is_stated(columns, time_key):
        heading = columns.headings[time_key]
        notes.append(f"{heading!r} is taken as seconds; traffic.ticks_per_s gives another unit.")
    time_s = (time_s - time_s.min()).round(6)
    if not time_s.any():
        raise InputError(f"{path} needs packets at two different times at least, to have a rate.")
    size_bytes, of_sizes = _sizes(columns, packet_bytes, sizes_from_file, len(time_s))

    order = np.lexsort((time_s, flow))
    time_s, flow = time_s[order], flow[order]
    # The file starts again after the mean gap of the flow that has the most gaps.
    gaps = np.bincount(flow[1:], (np.diff(time_s) > 0) & (np.diff(flow) == 0)).max()
    flows, loop_s = flow[-1] + 1, time_s.max() * (1 + 1 / max(gaps, 1))
    of_rate = (
        f"{len(flow):,} packets in {flows:,} flow{'s' * int(flows > 1)} give a user "
        f"{len(flow) / flows / loop_s:.4g} a second."
    )
    return {
        "time_s": time_s,
        "size_bytes": size_bytes[order],
        "bounds": flow.searchsorted(np.arange(flows + 1)),
        "loop_s": np.array(loop_s),
        "notes": np.array([" ".join([of_rate, of_sizes, *notes])]),
    }


def _read_columns(path: Path, layout: Layout, sizes_from_file: bool) -> Columns:
    head = first_bytes(path)
    if head[:4] in _PCAP_STARTS or b"\x4d\x3c\x2b\x1a" in head[:12]:  # the second is pcapng
        raise InputError(
            f"{path} is a pcap file. Export it as a table: tshark -r FILE -T fields -E header=y "
            "-e frame.time_relative -e frame.len -e ip.dst > packets.txt"
        )
    if layout.names("time") and layout.names("gap"):
        raise InputError("traffic.columns has both time and gap. Keep one.")

    def ask_for_sizes(headings: Sequence[str], places: Mapping[str, int]) -> None:
        likely = [h for h in headings if any(word in h.lower() for word in ("size", "len", "byte"))]
        if likely and sizes_from_file and "size" not in places and not layout.names("size"):
            raise InputError(
                f"{path}: does {likely[0]!r} hold the packets' sizes? If so, set "
                f'traffic.columns.size = "{likely[0]}"; if not, set traffic.packet_bytes.'
            )

    required = ["gap" if layout.names("gap") else "time"]
    examples = ["sent", "bytes", "ue"]
    request = Request(_HEADINGS, required, layout, "packet", _ADVICE, examples, ask_for_sizes)
    return (read_parquet if head.startswith(b"PAR1") else read_sheet)(path, request)


def _from_gaps(columns: Columns) -> np.ndarray:
    """The running sum of the times since the row above. The first row has nothing above it."""
    columns.require("gap", np.arange(len(columns.cells["gap"])) > 0)
    gap_s = np.nan_to_num(seconds(columns, "gap"))
    for row in np.flatnonzero(gap_s < 0)[:1]:
        raise columns.fault(row, "gap", "is negative. Export the packets in order of time.")
    return gap_s.cumsum()


def _flows(columns: Columns, rows: int) -> np.ndarray:
    """Each row's flow, numbered in the order of the flows' names."""
    named = columns.layout.names("flow")
    if "flow" not in columns:
        if not named and (choice := columns.open_choice("destination")):
            raise InputError(
                f"{columns.path} has packets for several receivers: {choice}. Or make each a flow, "
                f'with traffic.columns.flow = "{columns.headings["destination"]}", or all one '
                "flow, with traffic.columns.flow = []."
            )
        return np.zeros(rows, np.int64)
    columns.require("flow")
    if not named and "cell" in columns and split_unit(columns.headings["flow"])[0] == "rnti":
        # Each cell numbers its own users.
        columns = replace(columns, cells={**columns.cells, "flow 1": columns.cells["cell"]})
    names, label = columns.labels("flow")
    columns.refuse_near_duplicates("flow", names, label)
    return np.argsort(np.argsort(names))[label]


def _is_shuffled(time_s: np.ndarray, flow: np.ndarray) -> bool:
    """Whether the times within flows go both up and down, more than a few stray rows would."""
    order = np.argsort(flow, kind="stable")
    step_s = np.diff(time_s[order])[np.diff(flow[order]) == 0]
    return bool(min((step_s > 0).sum(), (step_s < 0).sum()) > max(2, 0.05 * len(step_s)))


def _check_order(columns: Columns, time_s: np.ndarray, flow: np.ndarray) -> list[str]:
    """Ask whether these are times since the last packet, which a heading `Time` may also mean."""
    heading, rows = columns.headings["time"], len(time_s)
    as_gaps = f'If they are times since the row above, set traffic.columns.gap = "{heading}"'
    if rows < 5 or time_s.min() > 3600 or not time_s.max() > time_s.min() >= 0:
        return []
    shuffled = _is_shuffled(time_s, flow)
    # Arrival times spread over the capture's length, whereas gaps cluster round a usual value.
    # This is the Kolmogorov-Smirnov distance from a uniform spread, tested at about 1%.
    unevenness = np.abs(np.sort(time_s) / time_s.max() - np.linspace(0, 1, rows)).max()
    clustered = unevenness > max(0.25, 1.6 / rows**0.5)
    numbered = "number" in columns and (np.diff(columns.numbers("number")) > 0).all()
    if (shuffled and (clustered or numbered)) or (time_s == time_s.max()).mean() > 0.75:
        raise InputError(
            f"{columns.path}: the times in {heading!r} do not rise from row to row. {as_gaps}; if "
            f'they are times of arrival, set traffic.columns.time = "{heading}".'
        )
    return [f"Its times are out of order, and are sorted. {as_gaps}."] if shuffled else []


def _sizes(
    columns: Columns, packet_bytes: int, sizes_from_file: bool, rows: int
) -> tuple[np.ndarray, str]:
    """Each row's size in bytes, and a sentence on where it comes from."""
    alike, key = np.full(rows, packet_bytes, np.int64), f"traffic.packet_bytes = {packet_bytes}"
    if "size" not in columns:
        return alike, f"It has no column of sizes, so each has {key}."
    heading = columns.headings["size"]
    if not sizes_from_file:
        return alike, f"Each has {key}; leave that key out to use the sizes in {heading!r}."
    if (unit := split_unit(heading)[1]) not in _BITS:
        raise InputError(f"{columns.path}: {heading!r} is in {unit}. Convert it to bytes.")
    columns.require("size")
    size = columns.numbers("size")
    size_bytes = np.ceil(size * _BITS[unit] / 8)
    for row in np.flatnonzero((size < 1) | (size_bytes > MAX_PACKET_BYTES) | (size % 1 != 0))[:1]:
        problem = f"is {size[row]:g}, not a whole size from 1 to {MAX_PACKET_BYTES:,} bytes."
        raise columns.fault(row, "size", f"{problem} Correct it, or remove the row.")
    sizes = " to ".join(f"{n:,.0f}" for n in sorted({size_bytes.min(), size_bytes.max()}))
    return size_bytes.astype(np.int64), f"Each has its size in {heading!r}: {sizes} bytes."
