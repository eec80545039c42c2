"""The shipped examples: the alarm burst, and the plugin package."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_alarm_adds_sensors_and_packets_and_only_the_shared_band_overflows():
    study = runpy.run_path(str(ROOT / "scenarios/scripts/alarm_burst.py"))["study"]
    result = study(duration_s=2)

    sensors = result.users.query("allocator == 'edf' and name == 'sensor'")
    assert sensors["join_s"].round(4).tolist() == [0.5] * 5 + [1.5] * 5
    assert (sensors["user_frames"] == 1000).all()
    summary = result.summary.set_index("name")
    assert summary["generated"].nunique() == 1
    assert summary["late"]["edf"] > 10 > summary["late"]["optimum"]
    late = result.losses.query("allocator == 'edf' and cause == 'late'")
    assert (late["entered_frame"] % 10_000).between(5000, 5100).mean() > 0.9


def test_the_plugin_package_installs_and_is_found_by_its_name(tmp_path):
    package = shutil.copytree(ROOT / "docs/example-plugin", tmp_path / "package")
    target = tmp_path / "site"

    def python(*arguments):
        paths = filter(None, [str(target), os.environ.get("PYTHONPATH")])
        ran = subprocess.run(
            [sys.executable, *arguments],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
            capture_output=True,
            text=True,
        )
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return ran.stdout

    offline = "--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"
    python("-m", "pip", "install", *offline, "--target", target, package)
    own_tests = shutil.move(package / "test_least_work.py", tmp_path)
    shutil.rmtree(package)

    run = "run", "road", "-a", "least-work", "--set", "duration_s=0.1", "--json"
    printed = python("-c", "from urllcsim.cli.app import main; main()", *run)
    (row,) = json.loads(printed)["allocators"]
    assert row["name"] == "least-work" and row["packets"]["delivered"] > 1800
    assert "8 passed" in python("-m", "pytest", "-q", "-p", "no:cacheprovider", own_tests)
