"""The kernel cache, on small kernels of its own in fresh processes."""

import os
import subprocess
import sys
from functools import partial

INNER = """
from constants import VALUE
from urllcsim.simulator.numerics.compiling import inlined
@inlined
def inner():
    return VALUE
"""
OUTER = """
from inner import inner
from urllcsim.simulator.numerics.compiling import kernel
@kernel
def outer():
    return inner()
print(outer())
"""
STEP = """
from urllcsim.simulator.numerics.compiling import kernel
@kernel
def step(model):
    return model.scaled()
"""
MODEL = """
from typing import NamedTuple
from urllcsim.simulator.numerics.compiling import with_methods
@with_methods
class Model(NamedTuple):
    value: int
    def scaled(self):
        return self.value * {}
"""


def run_in(tmp_path):
    env = os.environ | {
        "URLLCSIM_CACHE": str(tmp_path / "cache"),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    command = [sys.executable, "outer.py"]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    return done.stdout.strip(), "Compiling" in done.stderr


def test_a_kernel_is_kept_and_is_rebuilt_when_an_import_changes_or_its_entry_is_damaged(tmp_path):
    run = partial(run_in, tmp_path)
    (tmp_path / "outer.py").write_text(OUTER)
    (tmp_path / "inner.py").write_text(INNER)
    (tmp_path / "constants.py").write_text("VALUE = 1")
    assert [run(), run()] == [("1", True), ("1", False)]
    (tmp_path / "constants.py").write_text("VALUE = 2")
    assert run() == ("2", True)
    for entry in (tmp_path / "cache").rglob("*.nb?"):
        entry.write_bytes(entry.read_bytes()[:50])
    assert [run(), run()] == [("2", True), ("2", False)]


def test_a_kernel_is_rebuilt_when_a_method_changes_that_its_file_does_not_import(tmp_path):
    (tmp_path / "step.py").write_text(STEP)
    (tmp_path / "outer.py").write_text("import model, step\nprint(step.step(model.Model(1)))")
    for factor in "2", "3":
        (tmp_path / "model.py").write_text(MODEL.format(factor))
        assert run_in(tmp_path) == (factor, True)
    assert run_in(tmp_path) == ("3", False)
