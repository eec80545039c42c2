"""The NR link's speed in packets a CPU second, beside 5G-LENA's in the same run.

$LENA_PROGRAM names a built 5G-LENA program for the same cell, which takes `--users` and `--fading`
and prints JSON with `sent` and `cpu_s`. Without it, only our own figures are printed.
"""

import json
import os
import statistics
import subprocess

from engine import speed

RATE_PER_S = 500
CELL = {
    "cell.bandwidth_mhz": 40,
    "cell.antennas": 4,
    "cell.noise_figure_db": 9,
    "channel.path_loss": "uma-nlos",
    "channel.min_speed_m_per_s": 3 / 3.6,
    "users.placement": "area",
    "users.count": 50,
    "traffic.rate_per_s": RATE_PER_S,
    "traffic.packet_bytes": 32,
}
SLOTS = CELL | {"nr.symbols": 14, "qos.deadline_ms": 4}
MINI_SLOTS = CELL | {"nr.symbols": 2}


def packets_per_cpu_s(allocator, keys, seconds):
    frame_s = keys["nr.symbols"] / 14 * 0.5e-3
    return speed(allocator, keys, seconds) * frame_s * RATE_PER_S


def lena_packets_per_cpu_s(program):
    command = program, "--users=50", "--fading=0"
    runs = [json.loads(subprocess.check_output(command)) for _ in range(3)]
    return statistics.median(run["sent"] / run["cpu_s"] for run in runs)


def beside_lena():
    yield "50 users in one cell", "packets/s", "times 5G-LENA"
    program = os.environ.get("LENA_PROGRAM")
    peer = program and lena_packets_per_cpu_s(program)
    if peer:
        yield "5G-LENA, 14 symbols, no fading", f"{peer:.2e}", 1
    for name, allocator, keys in [
        ("14 symbols, `edf`", "edf", SLOTS),
        ("14 symbols, `proportional-fair`", "proportional-fair", SLOTS),
        ("14 symbols, `edf`, at 20 m/s", "edf", SLOTS | {"channel.min_speed_m_per_s": 20}),
        ("2 symbols, `edf`", "edf", MINI_SLOTS),
        ("2 symbols, `edf`, at 20 m/s", "edf", MINI_SLOTS | {"channel.min_speed_m_per_s": 20}),
    ]:
        rate = packets_per_cpu_s(allocator, keys, 100)
        yield f"urllcsim, {name}", f"{rate:.2e}", f"{rate / peer:.0f}" if peer else "-"
