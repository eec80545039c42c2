"""Packets from a file. Each user loops through one of its flows, from a random point."""

from functools import cached_property

import numpy as np

from urllcsim.scenarios import InputError, Scenario
from urllcsim.scenarios.limits import MAX_ARRIVALS_PER_FRAME, MAX_FRAMES
from urllcsim.scenarios.packet_times import read_packet_times

from ..numerics.compiling import kernel
from ..numerics.draws import SOURCE, stream, uniform
from ..numerics.model import Replica, Users
from .model import NO_WAITS, TrafficModel, add_packet


class Replay(TrafficModel):
    has_rare_stretches = has_instants = True

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        path, frame_s = scenario.traffic.file, scenario.frame.duration_s
        times = read_packet_times(scenario.traffic)
        if times.loop_s / frame_s > MAX_FRAMES:
            raise InputError(f"{path} lasts over {MAX_FRAMES:,} frames; replay a part of it")
        entry = np.floor(times.time_s / frame_s + 1e-6).astype(np.int64)
        self._waits = (entry + 1 - times.time_s / frame_s).clip(max=1)
        self.flow_starts, self.flows = times.bounds, np.split(entry, times.bounds[1:-1])
        """For each flow, the frame in which each of its packets enters."""
        self.loop_frames = max(round(times.loop_s / frame_s), int(entry.max()) + 1)
        self._timetable = entry, self.flow_starts, self.loop_frames
        self.packets_per_frame = len(entry) / len(self.flows) / self.loop_frames
        if self._most_packets(1) > MAX_ARRIVALS_PER_FRAME:
            raise InputError(
                f"{path} puts over {MAX_ARRIVALS_PER_FRAME:,} packets into one frame, which is "
                "the limit. Are its times fine enough, and in the unit that their heading gives?"
            )
        self._size_bytes = times.size_bytes
        self.packet_bits = round(8 * times.size_bytes.mean())
        if np.ptp(times.size_bytes):
            self.sizes_bits = 8 * times.size_bytes.astype(np.int64)
            self.most_batches += self._most_packets(scenario.service_frames)

    def draw(self, users: Users, first_frame: int, out: np.ndarray) -> None:
        _draw_replay(
            users.rows, users.keys, first_frame, out, NO_WAITS, self._waits, *self._timetable
        )

    def draw_waits(self, users: Users, first_frame: int, out: np.ndarray) -> None:
        packets = np.empty(out.shape[:2], self.dtype)
        _draw_replay(
            users.rows, users.keys, first_frame, packets, out, self._waits, *self._timetable
        )

    def replica(
        self,
        keys: np.ndarray,
        speeds_m_per_s: np.ndarray,
        frames: range,
        focus: slice,
        rng: np.random.Generator,
    ) -> Replica:
        """The same flows, all moved to one random point of the loop.

        Half of the time, that point puts a packet from a dense stretch of a flow into `focus`.
        """
        entry, loop, length = self._timetable[0], self.loop_frames, focus.stop - focus.start
        first = frames.start + focus.start
        places = [_next_packet(key, first, *self._timetable) for key in keys]
        shift = int(rng.integers(loop))
        if rng.random() < 0.5:
            start, stop, _, now = places[rng.integers(len(keys))]
            chances = self._chances_before[start : stop + 1]
            packet = start + chances.searchsorted(chances[0] + rng.random(), "right") - 1
            shift = int(entry[min(packet, stop - 1)] - now - rng.integers(length)) % loop
        chance = 0.0
        for start, stop, _, now in places:
            loops, ends = np.divmod([now + shift, now + shift + length], loop)
            before = loops + self._chances_before[start + entry[start:stop].searchsorted(ends)]
            chance += (before[1] - before[0]) / length / len(keys)
        packets = np.empty((len(keys), len(frames)), self.dtype)
        rows, waits = np.arange(len(keys)), np.zeros((*packets.shape, 2))
        _draw_replay(
            rows, keys, frames.start + shift, packets, waits, self._waits, *self._timetable
        )
        return Replica(packets, 2 / (1 + loop * chance), shift, waits)

    @cached_property
    def _chances_before(self) -> np.ndarray:
        """Running sums of the chance to pick each packet, which add up to 1 in each flow.

        It is inverse to the number of packets that are followed by as many bytes in a deadline.
        """
        chances = []
        for entry, start in zip(self.flows, self.flow_starts, strict=False):
            before = np.append(0, self._size_bytes[start : start + len(entry)].cumsum())
            due = before[entry.searchsorted(entry + self.scenario.service_frames)] - before[:-1]
            rarity = 1 / (len(due) - np.sort(due).searchsorted(due))
            chances.append(rarity / rarity.sum())
        return np.append(0, np.concatenate(chances).cumsum())

    def size_cycle(self, key: int, first_frame: int) -> tuple[int, int, int]:
        start, stop, packet, _ = _next_packet(key, first_frame, *self._timetable)
        return start, stop, packet if packet < stop else start

    def _most_packets(self, frames: int) -> int:
        """That one flow has in so many frames, across the end of its loop too."""
        loops, rest = divmod(frames, self.loop_frames)
        most = 0
        for entry in self.flows:
            ends = np.append(entry, entry + self.loop_frames).searchsorted(entry + rest)
            most = max(most, loops * len(entry) + (ends - np.arange(len(entry))).max())
        return int(most)


@kernel
def _next_packet(
    key: int, frame: int, entry: np.ndarray, flow_starts: np.ndarray, loop: int
) -> tuple[int, int, int, int]:
    """The start and stop of a user's flow, its next packet, and the file's frame that it is at."""
    source = stream(key, SOURCE)
    flow = int(uniform(source, 0) * (len(flow_starts) - 1))
    start, stop = flow_starts[flow], flow_starts[flow + 1]
    now = (frame + int(uniform(source, 1) * loop)) % loop
    return start, stop, start + int(np.searchsorted(entry[start:stop], now)), now


@kernel
def _draw_replay(
    rows: np.ndarray,
    keys: np.ndarray,
    first_frame: int,
    out: np.ndarray,
    waits: np.ndarray,
    wait_of_packet: np.ndarray,
    entry: np.ndarray,
    flow_starts: np.ndarray,
    loop: int,
) -> None:
    for row in rows:
        start, stop, packet, now = _next_packet(keys[row], first_frame, entry, flow_starts, loop)
        packets = out[row]
        packets[:] = 0
        while True:
            if packet == stop:
                packet, now = start, now - loop
            if entry[packet] - now >= len(packets):
                break
            add_packet(out, waits, row, entry[packet] - now, wait_of_packet[packet])
            packet += 1
