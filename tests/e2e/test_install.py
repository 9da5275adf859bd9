"""Installed elsewhere than the checkout, on the newest Python at hand."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import citations
from tests.project import BIN, CACHE, ROOT

# The shipped recipe, with the parts that are slow and have tests of their own taken out.
SMALLER = [f"--set=components.{name}=null" for name in ("devtools", "conda", "efa", "nccl", "cuda")]
# So that a dependency's new release cannot break this test. The weekly workflow tries those.
CONSTRAINTS = ROOT / "constraints.txt"


def newest_python():
    versions = Path(os.environ.get("PYENV_ROOT", "/none"), "versions")
    for minor in ("3.13", "3.12"):
        for python in (*versions.glob(f"{minor}*/bin/python"), shutil.which(f"python{minor}")):
            if python and subprocess.run([python, "-V"], capture_output=True).returncode == 0:
                return python
    return sys.executable


def uv(*arguments, cwd=None):
    subprocess.run([BIN / "uv", "--quiet", "--cache-dir", CACHE / "uv", *arguments], cwd=cwd, check=True)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the working tree."""
    folder = tmp_path_factory.mktemp("source") / "bakery"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".git", ".venv", ".*cache", "tests"))
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *command], cwd=folder, check=True)
    return folder


@pytest.mark.parametrize("kind", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_an_install_bakes_a_shipped_recipe_in_an_empty_folder(cloud, source, tmp_path, kind):
    if kind == "wheel":
        # By way of the source distribution.
        uv("build", "--build-constraints", CONSTRAINTS, "--out-dir", tmp_path, cwd=source)
    origin = next(tmp_path.glob("*.whl")).as_uri() if kind == "wheel" else f"git+{source.as_uri()}"
    uv("venv", "--python", newest_python() if kind == "wheel" else sys.executable, tmp_path / "venv")
    constrained = ["--constraints", CONSTRAINTS, "--build-constraints", CONSTRAINTS]
    uv("pip", "install", *constrained, "--python", tmp_path / "venv", f"efa-bakery[local] @ {origin}")
    cloud.run("local", "down")  # so that the installed code runs the cloud too
    (empty := tmp_path / "empty").mkdir()
    env = {**cloud.env, "PATH": os.defpath + ":/usr/sbin:/sbin"}

    def bakery(*arguments, **more):
        argv = [tmp_path / "venv/bin/bakery", *arguments]
        return subprocess.check_output(argv, cwd=empty, env=env | more, text=True)

    [image] = json.loads(bakery("build", "efa-debian13-base", "--local", "--force", "--json", *SMALLER))
    assert not image["reused"]
    assert cloud.json("plan", "efa-debian13-base", *SMALLER)[0]["fingerprint"] == image["fingerprint"]
    words = {"_BAKERY_COMPLETE": "complete_bash", "COMP_WORDS": "bakery build efa-deb", "COMP_CWORD": "2"}
    assert bakery(**words).split() == ["efa-debian13", "efa-debian13-base"]
    assert ".github/workflows/nightly.yml" in bakery("init", "--source", origin)
    assert {".gitignore", "recipes/roles/example/checks/main.yml"} <= {
        str(path.relative_to(empty)) for path in empty.rglob("*")
    }
    for words in citations.cited():
        assert bakery("docs", *words).startswith("#")
    cloud.run("local", "down")
