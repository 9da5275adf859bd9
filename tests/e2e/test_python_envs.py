"""Envs as teams write them, with conda-forge and PyPI: what is locked, and that it installs."""

import json
import subprocess
import sys

import pytest

from bakery.core import process
from bakery.recipe.lock.packages import pip_name_and_version
from bakery.recipe.lock.requirements import standard_name
from tests import packages

pytestmark = pytest.mark.slow

GREETING = '"{{ 6 * 7 }}" in $HOME'
ENVIRONMENT = """
name: ours
channels: [./channel, conda-forge, defaults]
dependencies:
  - python=3.12
  - house-tool
  - pywin32  # [win]
  - pip
  - pip:
    - -r requirements/train.txt
    - -e git+file://REPOSITORY@main#egg=cloned
    - ./wheels/homemade-1.0-py3-none-any.whl
variables:
  TOKENIZERS_PARALLELISM: false
  GREETING: '"{{ 6 * 7 }}" in $HOME'
"""
REQUIREMENTS = """
--require-hashes
-c limits.txt
hydra-core
packaging==24.2
# It compiles, and has no wheel for Python 3.12.
psutil==5.9.0
setuptools==75.8.1
"""
SHOW = "import importlib.metadata as m, sys; print(*map(m.version, sys.argv[1:]))"


def lock(project, env, system="debian13", code=0):
    """What `lock` said, and the version of each package: pip's as `NAME`, and conda's as `conda NAME`."""
    recipe = {"os": system, "base": {"ami": "ami-0123456789abcdef0"}, "components": {"conda": {"envs": {"e": env}}}}
    project.recipe("r", json.dumps(recipe))
    said = project.run("lock", "r", code=code).stderr
    if code:
        return said, {}
    pin = json.loads((project.dir / "bakery.lock").read_text())["recipes"]["r"]["environments"]["envs/e"]
    conda = (line.split()[0].rpartition("/")[2].rsplit("-", 2) for line in pin["conda"])
    return said, dict(map(pip_name_and_version, pin["pip"])) | {f"conda {name}": version for name, version, _ in conda}


def test_what_the_lock_accepts_installs_on_a_bare_image(cloud):
    recipes = cloud.dir / "recipes"
    packages.write_channel(recipes / "channel", {"noarch/house-tool-1.0-0": []})
    packages.write_wheel(recipes / "wheels", "homemade")
    packages.commit(cloud.home / "repository", packages.sources("cloned", "1.0"))
    cloud.write("recipes/environment.yml", ENVIRONMENT.replace("REPOSITORY", str(cloud.home / "repository")))
    cloud.write("recipes/requirements/train.txt", REQUIREMENTS)
    cloud.write("recipes/requirements/limits.txt", "hydra-core==1.3.2")
    envs = {
        "train": {"file": "environment.yml"},
        "old": {"conda": ["python=3.8", "pip=20.3"], "pip": ["einops==0.3.0", "docopt", "numpy"]},
    }
    cloud.recipe("envs", json.dumps({"os": "debian13", "components": {"conda": {"envs": envs}}}))
    cloud.run("lock", "envs")
    # The branch moves on, and the bake must stay at the pinned commit.
    packages.commit(cloud.home / "repository", packages.sources("cloned", "2.0"))

    image = cloud.build("envs")
    with cloud.instance(image) as ssh:
        names = "hydra-core packaging psutil setuptools cloned homemade"
        assert ssh(f"source activate train && python -c '{SHOW}' {names}") == "1.3.2 24.2 5.9.0 75.8.1 1.0 1.0"
        ssh("source activate train && python -c 'import hydra, psutil' && pip check")
        ssh("test -f /opt/conda/envs/train/share/house-tool")
        assert ssh("source activate train && printenv TOKENIZERS_PARALLELISM GREETING") == f"false\n{GREETING}"
        assert ssh(f"source activate old && python -c '{SHOW}' pip einops docopt numpy") == "20.3.4 0.3.0 0.6.2 1.24.4"
    assert cloud.build("envs")["reused"] is True


def test_a_dependency_that_has_only_sources_holds_nothing_back(project):
    said, versions = lock(project, {"pip": ["hydra-core", "omegaconf"]})
    assert tuple(map(int, versions["hydra-core"].split(".")[:2])) >= (1, 3)
    assert "Locked" not in said


def test_an_old_glibc_holds_back_only_what_needs_a_newer_one_and_says_so(project):
    said, versions = lock(project, {"conda": ["python=3.11"], "pip": ["numpy", "pandas", "docopt"]}, "amzn2")
    assert [versions[name] for name in ("numpy", "pandas", "docopt")] == ["2.2.6", "2.3.2", "0.6.2"]
    assert "Locked numpy 2.2.6 (not " in said
    assert "Locked pandas 2.3.2 (not " in said
    assert said.count("for a newer glibc") == 2


def test_torch_moves_condas_setuptools(project):
    _, versions = lock(project, {"pip": ["torch==2.11.0"]})
    assert versions["torch"] == "2.11.0"
    assert int(versions["conda setuptools"].partition(".")[0]) < 82


@pytest.mark.parametrize("package", ["flash-attn==2.8.3", "causal-conv1d==1.5.2"])
def test_a_package_that_builds_against_torch_is_refused_with_the_ways_out(project, package):
    said, _ = lock(project, {"pip": [package]}, code=2)
    assert "builds against torch" in said
    assert "NAME @ https://" in said
    assert not (project.dir / "bakery.lock").exists()


@pytest.mark.parametrize(
    "requirements",
    [
        "hydra-core omegaconf submitit iopath fvcore tensorboard",
        "transformers datasets wandb sentencepiece rouge-score fire",
        "ray[default] boto3 pyarrow<20 pydantic>=2 docopt",
    ],
)
def test_the_lock_has_the_versions_that_pip_chooses(project, requirements):
    python = f"python={sys.version_info.major}.{sys.version_info.minor}"
    _, versions = lock(project, {"conda": [python], "pip": requirements.split()})
    pip = [process.find("uv"), "tool", "run", f"--python={sys.executable}", "pip", "--isolated", "install"]
    options = ["--dry-run", "--ignore-installed", "--quiet", "--report=-", *requirements.split()]
    report = json.loads(subprocess.run([*pip, *options], check=True, capture_output=True, text=True).stdout)
    chosen = {standard_name(each["metadata"]["name"]): each["metadata"]["version"] for each in report["install"]}
    # In the env, pip would find conda's copies of these installed.
    expected = {name: version for name, version in chosen.items() if name not in ("packaging", "setuptools", "wheel")}
    assert {name: version for name, version in versions.items() if not name.startswith("conda ")} == expected
