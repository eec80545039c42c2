import importlib

import pytest

from urllcsim.base import source
from urllcsim.simulator.link import ideal, rate
from urllcsim.simulator.radio import ideal as radio


def test_our_own_digest_covers_the_files_that_an_import_graph_finds():
    grimp = pytest.importorskip("grimp")
    layers = "base", "scenarios", "simulator"
    graph = grimp.build_graph(*(f"urllcsim.{name}" for name in layers), cache_dir=None)
    upstream = graph.find_upstream_modules(radio.__name__) | {radio.__name__}
    covered = set(map(str, source._own_files(source.Path(radio.__file__))))
    assert {ideal.__name__, rate.__name__} < upstream
    assert {importlib.import_module(name).__file__ for name in upstream} <= covered


@pytest.mark.parametrize(
    "statement",
    ["import inner", "from inner import (\n  A,\n)", "def f():\n    import os, inner as i"],
)
def test_a_plugins_digest_changes_with_what_it_imports(statement, tmp_path):
    def files():
        return source.plugin_files([tmp_path / "outer.py"], tmp_path)

    (tmp_path / "outer.py").write_text(statement)
    (tmp_path / "inner.py").write_text("A = 1")
    (tmp_path / "unused.py").write_text("")
    before = files()
    (tmp_path / "inner.py").write_text("A = 2")
    assert {path.name for path in before} == {"outer.py", "inner.py"} and files() != before
