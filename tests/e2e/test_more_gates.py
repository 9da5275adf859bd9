"""A user's own job, and several gates, on real nodes."""

import shutil

import pytest

from tests.cloud import local_cloud

# Rank 0 has the other node run the same file, and leaves a process behind that holds its output open.
ON_BOTH_NODES = """#!/bin/bash
[ "$1" = other ] && exec echo 40
sleep 600 &
other=$(ssh "$(tail -1 "$HOSTFILE" | cut -d' ' -f1)" "$0" other)
printf 'samples/s: \\033[32m%s\\033[0m\\n\\n' $((other + WORLD_SIZE))
"""
RECIPE = """
os: debian13
files: {speed: /opt/speed}
gates:
  boots: {suite: command, command: test -d /opt && echo fine, nodes: 1}
  mine: {suite: command, command: ./train.sh, nodes: 1, floor: 10}
"""


def test_a_script_from_windows_runs_across_the_nodes(site, tiny):
    (site.dir / "job.sh").write_bytes(ON_BOTH_NODES.replace("\n", "\r\n").encode("utf-8-sig"))
    result = site.json("bench", "run", "command", "--image", tiny["name"], "--command", "./job.sh", "--timeout", "1m")
    assert result["value"] == 42


@pytest.mark.slow
def test_stable_needs_every_gate_also_from_a_folder_without_the_recipe(tmp_path):
    with local_cloud(tmp_path) as project:
        project.recipe("web", RECIPE)
        project.write("recipes/train.sh", "cat /opt/speed")
        project.write("recipes/speed", "100")
        good = project.build("web")
        project.write("recipes/speed", "50")
        bad = project.build("web")
        shutil.rmtree(project.dir / "recipes")

        first = project.json("qualify", good["name"], "--gate", "mine", "--promote")
        assert (first["value"], first["promoted"]) == (100, False)
        assert project.json("qualify", good["name"], "--if-needed", "--promote")["promoted"]

        outcome = project.json("qualify", bad["name"], "--promote", code=1)
        assert {name: gate["verdict"] for name, gate in outcome["gates"].items()} == {
            "boots": "passed",
            "mine": "failed",
        }
        assert outcome["comparison"]["ratio"] == pytest.approx(0.5)
        assert outcome["bisect"] == f"bakery bisect web:{good['version']} web:{bad['version']} --gate mine"
        assert project.json("resolve", "web:stable")["version"] == good["version"]
