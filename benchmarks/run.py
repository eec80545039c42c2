"""Time urllcsim beside other tools, and every feature through Python and the command line.

python benchmarks/run.py [PART]...

Run it on a quiet machine. It needs the `benchmark` extra, and gcc for the C loops.
"""

import logging
import os
import sys
import tempfile
from contextlib import chdir

os.environ.setdefault("OMP_NUM_THREADS", "1")

import commands
import engine
import nr
import tasks

PARTS = {
    "peers": engine.peers,
    "nr": nr.beside_lena,
    "options": engine.options,
    "sharing": engine.sharing,
    "decisions": tasks.decisions,
    "tasks": tasks.tasks,
    "commands": commands.commands,
    "scaling": commands.scaling,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"There is no part {unknown.pop()}. Choose from {', '.join(PARTS)}.")
    logging.getLogger("urllcsim").setLevel(logging.ERROR)
    for part in sys.argv[1:] or PARTS:
        print(f"\n## {part}\n")
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            for number, row in enumerate(PARTS[part]()):
                print("|", " | ".join(map(str, row)), "|", flush=True)
                if number == 0:
                    print("|" + "---|" * len(row))
