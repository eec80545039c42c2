"""docs/architecture.md is true: its steps add two models, and what it names is where it says."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/architecture.md").read_text()

TRIAL = """
import json
from urllcsim.allocators import Optimum
from urllcsim.scenarios import load_scenario
from urllcsim.simulator import Simulation, simulate

keys = {"traffic.model": "pairs", "qos.max_loss": 1e-3, "duration_s": 30}
held = load_scenario("road", keys | {"channel.fading": "held"})
simulation, fading = Simulation(held, Optimum(held)), []
for _ in range(12):
    fading.append(simulation.observe().fading[0])
    simulation.advance(1)
simulation.advance()
independent = load_scenario("road", keys)
runs = simulation.finish(), *(simulate(own, Optimum(own)) for own in (held, independent))
counts = [run.users[["generated", "late", "corrupted"]].to_numpy().tolist() for run in runs]
print(json.dumps([fading, *counts]))
"""


def test_its_steps_add_a_traffic_model_and_a_fading_model(tmp_path):
    source = tmp_path / "urllcsim"
    for folder in "base", "scenarios", "simulator", "allocators":
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("weights"))
    for path, code in re.findall(r"```python\n# (\S+)\n(.*?)```", PAGE, re.DOTALL):
        (source / path).write_text(code)
    (diff,) = re.findall(r"```diff\n(.*?)```", PAGE, re.DOTALL)
    for path, hunk in re.findall(r"^--- (\S+)\n((?:(?!---).*\n)+)", diff, re.MULTILINE):
        before, after = (re.sub(rf"(?m)^[{other}].*\n|^.", "", hunk) for other in "+-")
        text = (source / path).read_text()
        assert before in text
        (source / path).write_text(text.replace(before, after))

    env = os.environ | {"PYTHONPATH": str(tmp_path), "URLLCSIM_CACHE": str(tmp_path / "cache")}
    done = subprocess.run([sys.executable, "-c", TRIAL], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    fading, stepped, whole, independent = map(np.array, json.loads(done.stdout))
    assert (fading == fading[::4].repeat(4)).all() and len(set(fading)) == 3
    assert (stepped == whole).all() and not (whole[:, 0] % 2).any()
    assert abs(whole[:, 0].mean() / 60_000 - 1) < 0.01
    assert 0 < independent[:, 1:].sum() < 1e-3 * independent[:, 0].sum()  # sized with no theory


def test_each_name_in_the_table_of_stages_is_defined_where_it_says_and_nowhere_else():
    sources = {path: path.read_text() for path in (ROOT / "simulator").rglob("*.py")}
    places = re.findall(r"\| ((?:`\w+`(?: and )?)+) in `([\w/]+\.py)` \|", PAGE)
    assert len(places) == 13
    for names, path in places:
        for name in re.findall(r"`(\w+)`", names):
            defining = re.compile(rf"^(def|class) {name}\b", re.MULTILINE)
            homes = [file for file, text in sources.items() if defining.search(text)]
            assert homes == [ROOT / "simulator" / path]
