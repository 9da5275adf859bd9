"""Prints the table of docs/performance.md. Arguments choose parts; the default is all."""

import sys
import tempfile
from pathlib import Path

from benchmarks import baking, commands, containers, finding, growth, loud, recompiling, resuming
from benchmarks.bench import Project

PARTS = {
    "start-up": commands.start_up,
    "refusals": commands.refusals,
    "cluster": commands.cluster,
    "baking": baking.cold_and_child,
    "tasks": baking.small_tasks,
    "recompile": recompiling.rows,
    "container": containers.rows,
    "resume": resuming.rows,
    "scale": commands.scale,
    "find": finding.rows,
    "recipes": growth.recipes,
    "hosts": growth.hosts,
    "moves": growth.moves,
    "loud-role": loud.role,
    "loud-exec": loud.command,
}

with tempfile.TemporaryDirectory(prefix="bakery-bench-") as folder:
    project = Project(Path(folder))
    try:
        project.write("recipes/tiny.yaml", {"os": "debian13"})
        project.bakery("build", "tiny")  # which also installs Packer and makes the base
        print("| Work | bakery | Baseline | Ratio | |\n" + "| --- " * 5 + "|")
        for part in sys.argv[1:] or PARTS:
            for row in PARTS[part](project):
                print(row, flush=True)
    finally:
        project.bakery("local", "reset", "--yes")
