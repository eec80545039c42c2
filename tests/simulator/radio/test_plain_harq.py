"""The NR step against a plain model, which keeps an object for each packet and each block.

The model takes the engine's draws, and asks the link for each block's MCS and BLER.
"""

import math
from collections import Counter
from dataclasses import dataclass, field
from itertools import count

import numba
import numpy as np
import pytest

from urllcsim.allocators.schedulers import Edf
from urllcsim.scenarios import load_scenario
from urllcsim.simulator import Simulation, simulate
from urllcsim.simulator.link.nr import CSI
from urllcsim.simulator.link.rate import q_inverse
from urllcsim.simulator.numerics import draws
from urllcsim.simulator.numerics.model import Users
from urllcsim.simulator.radio import air_interface

SEED, TINY = 1, 1e-9
COUNTED = ["generated", "delivered", "late", "corrupted", "pending"]
COUNTED += ["blocks", "failed_blocks", "retransmissions"]

lean = numba.njit(_nrt=False)
choose = lean(lambda link, csi, *given: link.choose(csi[0], *given))
error_at = lean(lambda link, mcs, prbs, sinr: link.error_at(mcs, prbs, sinr))
uniform = lean(lambda key, purpose, counter: draws.uniform(draws.stream(key, purpose), counter))


@dataclass(eq=False)
class Packet:
    ready: float  # in TTIs
    last_tti: int
    bits: int
    unsent_bits: float
    blocks: list = field(default_factory=list)

    def awaits(self, block):
        return block.decoded_in is None and block.again_from <= self.last_tti


@dataclass(eq=False)
class Block:
    mcs: int
    prbs: int
    control_prbs: float
    bits: float
    first_tti: int
    is_assured: bool
    sinrs: list = field(default_factory=list)
    again_from: float = math.inf
    decoded_in: int | None = None


@dataclass(eq=False)
class User:
    key: int
    sinr: float
    arrivals: np.ndarray
    waits: np.ndarray | None
    fading: np.ndarray
    packets: list = field(default_factory=list)
    credit_prbs: float = 0.0
    counts: Counter = field(default_factory=Counter)

    def queue(self):
        return [packet for packet in self.packets if packet.unsent_bits]


class PlainCell:
    """Earliest deadline first, or else so many `reserved_prbs` for each user."""

    def __init__(self, scenario, reserved_prbs=None):
        self.scenario, self.nr, self.reserved_prbs = scenario, scenario.nr, reserved_prbs
        self.air = air_interface(scenario, reserved_prbs is not None)
        self.link, self.latencies, self.seen = self.air.radio.link, [], Counter()
        slots = {"D": "D" * 14, "S": "D" * 10 + "GG" + "UU", "U": "U" * 14}
        self.pattern = "".join(slots[slot] for slot in self.nr.tdd or "")
        self.tti_ms = self.nr.symbols / 14 * 15 / self.nr.subcarrier_khz
        self.processing = (self.nr.n1_symbols + self.nr.n2_symbols) / 2 / self.nr.symbols
        gains = Simulation(scenario, Edf(scenario), SEED).observe().gain
        self.users = [self.drawn_user(number, gain) for number, gain in enumerate(gains)]
        for tti in range(scenario.frames):
            for user in self.users:
                self.arrive(user, tti)
            if self.is_downlink(tti):
                (self.schedule if reserved_prbs is None else self.use_reservations)(tti)
            for user in self.users:
                self.settle(user, tti)
        for user in self.users:
            user.counts["pending"] = len(user.packets)

    def drawn_user(self, number, gain):
        air, cell, frames = self.air, self.scenario.cell, self.scenario.frames
        (traffic,), key = air.traffic, draws.user_key(SEED, number)
        own = np.arange(1), np.array([key]), np.zeros(1)
        arrivals, fading = np.empty((1, frames), np.int32), np.empty((air.subbands, frames))
        traffic.draw(Users(*own, traffic.new_state(1)), 0, arrivals)
        air.fading.draw(Users(*own, air.fading.new_state(1)), 0, fading)
        waits = np.empty((1, frames, 2))
        if traffic.has_instants:
            traffic.draw_waits(Users(*own, []), 0, waits)
        sinr = gain * cell.max_power_w / (cell.noise_w_per_hz * cell.band_hz)
        return User(key, sinr, arrivals[0], waits[0] if traffic.has_instants else None, fading)

    def symbol_is(self, direction, symbol):
        return not self.pattern or self.pattern[symbol % len(self.pattern)] == direction

    def is_downlink(self, tti):
        return all(self.symbol_is("D", tti * self.nr.symbols + n) for n in range(self.nr.symbols))

    def again_from(self, tti):
        decoded = (tti + 1) * self.nr.symbols + self.nr.n1_symbols
        if self.pattern:
            decoded = next(at for at in count(math.ceil(decoded)) if self.symbol_is("U", at))
        prepared = decoded + 1 + self.nr.n2_symbols
        return next(filter(self.is_downlink, count(math.ceil(prepared / self.nr.symbols))))

    def arrive(self, user, tti):
        if user.waits is None:
            counters = tti * 2**20 + np.arange(user.arrivals[tti])
            waits = sorted((uniform(user.key, draws.INSTANT, n) for n in counters), reverse=True)
        else:
            waits = np.linspace(*user.waits[tti], user.arrivals[tti]) if user.arrivals[tti] else []
        window = self.scenario.qos.deadline_ms / self.tti_ms - self.processing
        lasts = [math.floor(tti - wait + window + TINY) - 1 for wait in waits]
        bits = self.scenario.traffic.packet_bits
        for last in sorted(set(lasts)):
            # For their latency, those who share both TTIs count as evenly spread.
            own = [wait for wait, its in zip(waits, lasts, strict=True) if its == last]
            for wait in np.linspace(own[0], own[-1], len(own)):
                user.packets.append(Packet(tti - wait, last, bits, bits))
        user.counts["generated"] += len(waits)

    def schedule(self, tti):
        left = self.scenario.carrier_prbs
        for user in self.users:
            left -= self.retransmit(user, tti, left)
        busy = [user for user in self.users if user.queue()]
        for user in sorted(busy, key=lambda user: (user.queue()[0].last_tti, user.sinr)):
            block = self.chosen(user, tti, self.scenario.carrier_prbs)
            if block and block.prbs + block.control_prbs > left + TINY:
                cut = self.chosen(user, tti, left)
                if not (block.is_assured and self.waits(user, tti, cut)):
                    self.send_new(user, tti, cut)
                break
            self.send_new(user, tti, block)
            left -= block.prbs + block.control_prbs if block else 0

    def use_reservations(self, tti):
        for user, prbs in zip(self.users, self.reserved_prbs, strict=True):
            user.credit_prbs += prbs
            loan = self.link.carrier_prbs if user.credit_prbs > TINY else 0
            user.credit_prbs -= self.retransmit(user, tti, loan)
            whole = max(math.floor(user.credit_prbs + TINY), 0)
            user.credit_prbs -= whole
            if user.queue():
                block = self.chosen(user, tti, whole, min(prbs, 1))
                if not (whole < math.floor(prbs) and self.waits(user, tti, block)):
                    self.send_new(user, tti, block)

    def waits(self, user, tti, cut):
        """Under `auto`, a block that was cut goes only if it is assured or cannot wait."""
        is_auto = (self.nr.target_bler, self.nr.mcs) == ("auto", "adaptive")
        has_time = any(map(self.is_downlink, range(tti + 1, user.queue()[0].last_tti + 1)))
        waits = bool(is_auto and has_time and cut and not cut.is_assured)
        self.seen["waited"] += waits
        return waits

    def retransmit(self, user, tti, room):
        awaited = {b for packet in user.packets for b in packet.blocks if packet.awaits(b)}
        used = 0
        for block in sorted(awaited, key=lambda block: block.first_tti):
            if block.again_from > tti:
                continue
            if used + block.prbs + block.control_prbs > room + TINY:
                self.seen["postponed"] += 1
                continue
            used += block.prbs + block.control_prbs
            user.counts["retransmissions"] += 1
            self.transmit(user, tti, block)
        return used

    def chosen(self, user, tti, room, share=1):
        nr, head, measured = self.nr, user.queue()[0], tti
        if nr.csi != "perfect":
            period, delay = (
                math.ceil(ms / self.tti_ms - TINY) for ms in (nr.csi_period_ms, nr.csi_delay_ms)
            )
            measured = (tti - delay) // period * period
        report, control = user.fading[:, max(measured, 0)], 0
        if nr.control and self.reserved_prbs is None:
            under_6_db = 6 - 10 * math.log10(user.sinr * report.mean())
            doublings = 0 if under_6_db < 0 else min(1 + under_6_db // 3, 4)
            control = 72 * 2**doublings / (9 * nr.symbols)

        tries = [tti]
        while len(tries) < nr.max_transmissions and self.again_from(tries[-1]) <= head.last_tti:
            tries.append(self.again_from(tries[-1]))
        speed = float(self.air.fading.wavelengths_per_frame(np.zeros(1))[0])
        chances = share * sum(map(self.is_downlink, range(tti, head.last_tti + 1)))
        csi = np.zeros(1, CSI)
        csi["subbands"][0, : len(report)], csi["transmissions"] = np.sort(report), len(tries)
        for name, at in ("first_age_wavelengths", tti), ("last_age_wavelengths", tries[-1]):
            csi[name] = speed * (at - measured) if at > measured else 0
        csi["log_loss_budget"] = math.log(self.scenario.qos.max_loss / 2)
        csi["packet_bits"], csi["head_is_split"] = head.bits, bool(head.blocks)
        csi["least_bits"] = head.unsent_bits / max(int(chances), 1)

        backlog = float(sum(packet.unsent_bits for packet in user.packets))
        q_inv = math.inf if nr.target_bler == "auto" else q_inverse(nr.target_bler)
        bits = choose(self.link, csi, user.sinr, backlog, math.floor(room - control + TINY), q_inv)
        mcs, prbs, is_assured = csi[["mcs", "prbs", "is_assured"]].item()
        return Block(mcs, prbs, control, bits, tti, is_assured) if bits else None

    def send_new(self, user, tti, block):
        if block is None:
            return
        room = block.bits
        for n, packet in enumerate(user.queue()):
            if taken := min(room, packet.unsent_bits):
                packet.blocks.append(block)
                packet.unsent_bits, room = packet.unsent_bits - taken, room - taken
                self.seen.update(split=len(packet.blocks) == 2, shared=n == 1)
        self.transmit(user, tti, block)
        user.counts.update(blocks=1, failed_blocks=block.decoded_in is None)

    def transmit(self, user, tti, block):
        counter, subbands = block.first_tti * 8 + len(block.sinrs), len(user.fading)
        start = int(uniform(user.key, draws.FIRST_PRB, counter) * subbands)
        sinrs = user.sinr * user.fading[(start + np.arange(block.prbs)) % subbands, tti]
        beta, least = self.link.schemes["eesm_beta"][block.mcs], sinrs.min()
        block.sinrs.append(least - beta * math.log(np.exp((least - sinrs) / beta).mean()))
        before, now = (
            error_at(self.link, block.mcs, block.prbs, float(sum(some)))
            for some in (block.sinrs[:-1], block.sinrs)
        )
        if uniform(user.key, draws.BLOCK_ERROR, counter) >= now / before:
            block.decoded_in = tti
        is_last = len(block.sinrs) == self.nr.max_transmissions
        block.again_from = math.inf if is_last else self.again_from(tti)

    def settle(self, user, tti):
        for packet in list(user.packets):
            is_unfinished = packet.unsent_bits or any(map(packet.awaits, packet.blocks))
            if is_unfinished and tti < packet.last_tti:
                continue
            user.packets.remove(packet)
            if is_unfinished:
                user.counts["late"] += 1
            elif any(block.decoded_in is None for block in packet.blocks):
                user.counts["corrupted"] += 1
            else:
                user.counts["delivered"] += 1
                end = max(block.decoded_in for block in packet.blocks) + 1
                self.latencies.append((end - packet.ready + self.processing) * self.tti_ms)


CELL = {
    "cell.antennas": 1,
    "cell.max_power_dbm": 28,
    "users.distances_m": [60, 100, 130, 160, 190],
    "channel.min_speed_m_per_s": 10,
    "traffic.packet_bytes": 32,
    "traffic.rate_per_s": 2500,
    "qos.deadline_ms": 1.6,
    "nr.target_bler": 0.3,
    "nr.max_transmissions": 3,
    "duration_s": 0.06,
}
OVERLOAD = {"cell.bandwidth_mhz": 10, "cell.max_power_dbm": 21, "traffic.rate_per_s": 6000}
CASES = {
    "aged reports": {},
    "fixed MCS": {"nr.mcs": 12, "nr.control": False, "channel.fading": "independent"},
    "auto": {"nr.target_bler": "auto", "qos.max_loss": 0.05, "nr.csi_period_ms": 1},
    "TDD": {"nr.tdd": "DDDSU", "qos.deadline_ms": 4.1, "nr.max_transmissions": 2},
    "short TDD": {"nr.tdd": "DSU", "nr.csi": "perfect", "nr.mcs": 20, "qos.deadline_ms": 3.3},
    "periodic": {"traffic.model": "periodic", "traffic.jitter_ms": 1, "nr.max_transmissions": 2},
    "slots": {
        "nr.symbols": 14,
        "qos.deadline_ms": 3.1,
        "traffic.rate_per_s": 6000,
        "nr.max_transmissions": 2,
        "duration_s": 0.08,
    },
}


@pytest.mark.parametrize("reserved_prbs", [None, [0.7, 4, 9.5, 14.3, 20]], ids=["edf", "reserved"])
@pytest.mark.parametrize("case", CASES)
def test_the_step_counts_what_the_plain_model_does(reserving, case, reserved_prbs):
    scenario = load_scenario("nr-road", CELL | ({} if reserved_prbs else OVERLOAD) | CASES[case])
    allocator = reserving(scenario, reserved_prbs) if reserved_prbs else Edf(scenario)
    run, plain = simulate(scenario, allocator, SEED), PlainCell(scenario, reserved_prbs)
    assert run.users["late"].any() and plain.seen["split"] and plain.seen["shared"]
    assert plain.seen["postponed"] or reserved_prbs or not scenario.nr.tdd
    assert plain.seen["waited"] or reserved_prbs or case != "auto"
    expected = [[user.counts[name] for name in COUNTED] for user in plain.users]
    assert run.users[COUNTED].to_numpy().tolist() == expected
    bins = run.latency["latency_ms"].searchsorted(np.array(plain.latencies) - TINY)
    assert run.latency["packets"].tolist() == np.bincount(bins, minlength=len(run.latency)).tolist()
