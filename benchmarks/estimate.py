"""The figures of docs/rare-events.md: `python benchmarks/estimate.py PART [NAME ...]`.

exact     the estimate beside the exact measure, on reservations
shared    late packets in a shared band, and the CPU time beside that of counting
coverage  how often the confidence interval holds the truth, over 200 seeds
nr        on the NR link: beside a count near 1e-5, and the CPU time to 20% near 1e-7
bands     the least band in which every user meets the target
"""

import logging
import sys
import time

import numpy as np
from scipy import optimize

from urllcsim.allocators import load_allocator
from urllcsim.analysis import capacity
from urllcsim.analysis.statistics.measures import measure
from urllcsim.scenarios import load_scenario
from urllcsim.simulator import Allocation, Channel, Estimate, GainAllocator, Simulation, simulate
from urllcsim.simulator.estimation.estimate import estimate

SEEDS = range(1001, 1201)
POWER_W, BLOCK_ERROR = 0.4, 1e-20


class Fixed(GainAllocator):
    def __init__(self, scenario, bandwidth_hz):
        super().__init__(scenario)
        self.bandwidth_hz = bandwidth_hz

    def allocate(self, gain):
        each = np.ones(len(gain))
        return Allocation(self.bandwidth_hz * each, POWER_W * each, BLOCK_ERROR)


def road(distances_m, **keys):
    usual = {"users.distances_m": list(distances_m), "duration_s": 1, "qos.design_loss": 1e-9}
    return load_scenario("road", usual | {k.replace("__", "."): v for k, v in keys.items()})


def estimated(allocator, wanted, seed=1):
    """The cell's columns, the users', and the CPU seconds; also where the exact measure holds."""
    simulation = Simulation(allocator.scenario, allocator, seed, estimate=wanted)
    simulation.advance()
    started = time.process_time()
    found, _ = estimate(simulation.timeline, wanted, threads=1)
    cell = {key: values.item() for key, values in found.cell.items()}
    return cell, found.users, time.process_time() - started


def summary(allocator, seed, wanted=None):
    run = simulate(allocator.scenario, allocator, seed, threads=1, estimate=wanted)
    return {key: column[0] for key, column in measure(run)["summary"].items()}


def exact_loss(scenario, bandwidth_hz):
    gain = Channel(scenario).path_gain(np.array(scenario.users.distances_m))
    return Fixed(scenario, 0).link.exact_loss(gain, bandwidth_hz, POWER_W, BLOCK_ERROR).mean()


def losing(scenario, loss):
    """The fixed grant that has this exact loss."""
    log_hz = optimize.brentq(lambda x: np.log(exact_loss(scenario, np.exp(x)) / loss), 11, 16.5)
    return Fixed(scenario, np.exp(log_hz))


def with_ends(row, name):
    return "{:.2e} | {:.2e} to {:.2e}".format(*(row[name + end] for end in ("", "_low", "_high")))


def exact(_names):
    print("| users | antennas | exact | estimated | 95% interval | CPU s |")
    for distances_m, antennas in ([200], 8), ([100], 1), (np.linspace(55, 245, 10), 8):
        for loss in 1e-4, 1e-6, 1e-8, 1e-10:
            allocator = losing(road(distances_m, cell__antennas=antennas), loss)
            cell, _, cpu_s = estimated(allocator, Estimate(0.1))
            shown = with_ends(cell, "loss_estimated")
            print(f"| {len(distances_m)} | {antennas} | {loss:.0e} | {shown} | {cpu_s:.1f} |")


def shared(_names):
    def scheduler(name, users, antennas, mhz, duration_s=1):
        keys = {"cell__antennas": antennas, "cell__bandwidth_mhz": mhz, "duration_s": duration_s}
        return load_allocator(name, road(np.linspace(55, 245, users), **keys))

    print("| order | K | antennas | MHz | late | interval | worst | CPU s | counting | gain |")
    estimated(scheduler("edf", 2, 8, 1), Estimate())  # compiles
    for name, users, antennas, mhz, counted_mhz in [
        ("edf", 10, 8, 0.62, 0.62),
        ("edf", 10, 8, 0.76, 0.62),
        ("edf", 10, 8, 0.80, 0.62),
        ("edf", 50, 8, 3.05, 2.8),
        ("edf", 200, 8, 12.65, 12.4),
        ("edf", 200, 8, 12.72, 12.4),
        ("edf", 10, 1, 1.1, 0.85),
        ("max-weight", 10, 8, 1.0, 0.85),
    ]:
        precision = 0.1
        while True:  # decoding errors are in the total, and the late packets are to reach 10% alone
            cell, each, cpu_s = estimated(
                scheduler(name, users, antennas, mhz), Estimate(precision)
            )
            width = cell["late_estimated_high"] / cell["late_estimated"] - 1
            if width <= 0.1:
                break
            precision *= 0.09 / min(width, 0.2)
        # Counting's speed, and its dispersion in a narrower band, where there are losses to count.
        narrow, started = (
            scheduler(name, users, antennas, counted_mhz, 6e4 / users),
            time.process_time(),
        )
        count = summary(narrow, 1)
        packets_per_s = count["generated"] / (time.process_time() - started)
        counting_s = (
            (1.96 / 0.1) ** 2 * count["dispersion"] / cell["late_estimated"] / packets_per_s
        )
        print(
            f"| `{name}` | {users} | {antennas} | {mhz} | {with_ends(cell, 'late_estimated')} | "
            f"{each['late_estimated'].max():.1e} | {cpu_s:.1f} | {counting_s:,.0f} | "
            f"{counting_s / cpu_s:,.0f} | counted {count['loss_counted']:.2e} in {counted_mhz}, "
            f"dispersion {count['dispersion']:.1f}",
            flush=True,
        )


def counted_truth(build, duration_s):
    row = summary(build(duration_s), 1)
    return row["loss_counted"], f"counted, {row['loss_low']:.3g} to {row['loss_high']:.3g}"


def coverage(names):
    bursts = {"traffic": {"model": "bursts", "on_ms": 1, "off_ms": 4}}
    lasting = {
        "channel__fading": "correlated",
        "cell__antennas": 2,
        "channel__min_speed_m_per_s": 5,
    }
    near = np.linspace(55, 245, 5)
    counted = {
        "bursts": (lambda s: Fixed(road([200], duration_s=s, **bursts), 6.5e5), 4e5),
        "correlated fading": (lambda s: Fixed(road([120], duration_s=s, **lasting), 6e5), 2e5),
        "`edf`, K = 5": (
            lambda s: load_allocator("edf", road(near, duration_s=s, cell__bandwidth_mhz=0.41)),
            6e4,
        ),
    }
    exactly = {
        "a lone user": (road([200]), 1e-9),
        "one antenna": (road([100], cell__antennas=1), 1e-8),
    }
    print("| case | truth | from | covers | bounds | mean over truth |")
    for name in names or [*exactly, *counted, "a newcomer's wait"]:
        if name in exactly:
            scenario, truth = exactly[name]
            allocator, source = losing(scenario, truth), "exact"
        elif name in counted:
            truth, source = counted_truth(*counted[name])
            allocator = counted[name][0](1)
        else:
            allocator, truth, source = newcomer()
        wanted = Estimate(spare=Estimate.spare / 10)
        rows = [
            estimated(allocator, wanted, seed)[0]
            if name in exactly
            else summary(allocator, seed, wanted)
            for seed in SEEDS
        ]
        loss, low, high = (
            np.array([row[f"loss_estimated{end}"] for row in rows]) for end in ("", "_low", "_high")
        )
        covers = np.mean((low <= truth) & (truth <= high))
        bounds = np.mean([row["late_estimated_low"] == 0 for row in rows])
        print(
            f"| {name} | {truth:.2e} | {source} | {covers:.1%} | "
            f"{bounds:.0%} | {loss.mean() / truth:.3f} |",
            flush=True,
        )


def newcomer():
    """It waits 1 ms for a grant that sends any queue at once, so it loses 3 frames' packets."""
    keys = {"users.steps": [[0, 1], [0.5, 2]], "control.delay_ms": 1, "duration_s": 1}
    scenario = load_scenario("road", keys | {"qos.design_loss": 1e-9, "cell.radius_m": 60})
    waited = 10 - scenario.service_frames + 1
    return Fixed(scenario, 2e7), waited / (1.5 * scenario.frames), "by hand"


class Reserved(GainAllocator):
    def __init__(self, scenario, prbs):
        super().__init__(scenario)
        self.grant = prbs * scenario.nr.prb_hz, scenario.cell.max_power_w / 10

    def allocate(self, gain):
        return Allocation(*(np.full(len(gain), value) for value in self.grant))


WEAK = {"cell.max_power_dbm": 33, "cell.antennas": 4, "channel.min_speed_m_per_s": 3}
HOPPING = {"cell.max_power_dbm": 33, "cell.antennas": 4, "channel.fading": "independent"}
PERIODIC = {"traffic.model": "periodic", "traffic.rate_per_s": 2000}
NARROW = {"cell.bandwidth_mhz": 5}
FAST = {"cell.max_power_dbm": 33, "channel.min_speed_m_per_s": 20}
NR_CASES = {
    "`edf`, correlated": [(WEAK | {"qos.max_loss": loss}, None) for loss in (3e-4, 2e-6)],
    "`edf`, independent": [
        (HOPPING | {"nr.max_transmissions": 1, "qos.max_loss": loss}, None) for loss in (1e-4, 1e-6)
    ],
    "`edf`, periodic": [(WEAK | PERIODIC | {"qos.max_loss": loss}, None) for loss in (3e-4, 2e-6)],
    "`edf`, a full carrier": [
        (NARROW | {"traffic.rate_per_s": rate}, None) for rate in (2300, 1970)
    ],
    "reservations, correlated": [(FAST, prbs) for prbs in (1.25, 1.8)],
}
"""For a loss near 1e-5 and one near 1e-7: the keys, and the PRBs of a reservation."""


def nr(names):
    def build(keys, prbs, duration_s=1):
        usual = {"users.distances_m": list(np.linspace(55, 245, 10)), "duration_s": duration_s}
        scenario = load_scenario("nr-road", usual | keys)
        return Reserved(scenario, prbs) if prbs else load_allocator("edf", scenario)

    print(
        "| case | counted | interval | estimated | interval | "
        "rarer | interval | CPU s | counting | times less |"
    )
    for name in names or NR_CASES:
        common, rare = NR_CASES[name]
        estimated(build(*common), Estimate())  # compiles
        started = time.process_time()
        count = summary(build(*common, 5000), 1)
        packets_per_s = count["generated"] / (time.process_time() - started)
        beside = estimated(build(*common), Estimate(0.2, 5e9))[0]
        cell, _, cpu_s = estimated(build(*rare), Estimate(0.2, 5e9))
        width = cell["loss_estimated_high"] / cell["loss_estimated"] - 1
        packets = (1.96 / max(width, 0.2)) ** 2 * count["dispersion"] / cell["loss_estimated"]
        counting_s = packets / packets_per_s
        print(
            f"| {name} | {count['loss_counted']:.2e} | "
            f"{count['loss_low']:.2e} to {count['loss_high']:.2e} | "
            f"{with_ends(beside, 'loss_estimated')} | {with_ends(cell, 'loss_estimated')} | "
            f"{cpu_s:.0f} | {counting_s:,.0f} | {counting_s / cpu_s:,.0f} |",
            flush=True,
        )


def bands(names):
    print("| allocator | K = 10 | K = 50 | K = 200 |")
    for name in names or ["edf", "proportional-fair", "max-weight", "round-robin", "queue-gnn"]:
        mhz = []
        for users in 10, 50, 200:
            keys = {"users.distances_m": np.linspace(55, 245, users).tolist(), "duration_s": 2}
            effort = Estimate(spare=Estimate.spare * max(2, users / 25))
            found = capacity("road", None, 1.0, name, estimate=effort, overrides=keys, workers=1)
            mhz.append(f"{found['band_mhz'].item():.3g}")
        print(f"| `{name}` | {' | '.join(mhz)} |", flush=True)


if __name__ == "__main__":
    logging.getLogger("urllcsim").setLevel(logging.ERROR)
    parts = {part.__name__: part for part in (exact, shared, coverage, nr, bands)}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    parts[sys.argv[1]](sys.argv[2:])
