"""The workflows as `bakery init` gives them to a user. tests/e2e/test_account.py runs the nightly's steps."""

import json
import re
import shutil
import subprocess

import pytest
from ruamel.yaml import YAML

from bakery.core import settings
from bakery.project import init
from tests.project import CACHE, ROOT

CONSTRAINTS = ".github/bakery-constraints.txt"


@pytest.fixture
def repository(project):
    init.init(project.dir, "team", None, "git+https://example.invalid/bakery")
    return project


def steps(repository, workflow, job):
    found = YAML(typ="safe").load(repository.dir / f".github/workflows/{workflow}.yml")["jobs"][job]["steps"]
    return {step.get("name"): step for step in found}


def test_both_repositories_have_bakerys_constraints_where_the_workflows_look(repository):
    expected = (ROOT / "constraints.txt").read_text()
    assert (repository.dir / CONSTRAINTS).read_text() == (ROOT / CONSTRAINTS).read_text() == expected


def test_every_install_in_a_workflow_follows_the_constraints(repository):
    text = "".join(path.read_text() for path in repository.dir.glob(".github/workflows/*"))
    installs = re.findall(r'pip"? install .*', text.replace("\\\n", " "))
    assert installs and set(re.findall(r"pins=(\S+)", text)) == {CONSTRAINTS}
    for line in installs:
        assert line.endswith('--constraint "$pins" uv') or '--constraints "$pins" --build-constraints "$pins"' in line


def test_a_rehearsal_uses_the_kernel_with_qemu_and_a_hierarchy_for_amazon_linux_2(repository):
    script = "\n".join(step.get("run", "") for step in steps(repository, "rehearse", "bake").values())
    before, bake, _ = script.partition("build --local --kernel --")
    assert bake and "--kernel" in repository.run("build", "--help").stdout
    for needed in ("qemu-system-x86", "qemu-system-arm", "e2fsprogs", "-o none,name=systemd,xattr"):
        assert needed in before


def test_the_job_that_moves_pins_can_only_read(repository):
    login = steps(repository, "update-pins", "propose")["Log in to AWS, only to look images up"]
    [statement] = json.loads(login["with"]["inline-session-policy"])["Statement"]
    assert statement["Action"] == ["ec2:DescribeImages", "ssm:GetParameter"]


def test_the_nightly_keeps_logs_and_offline_runs_and_no_key(repository, monkeypatch):
    monkeypatch.setenv("HOME", str(repository.home))
    monkeypatch.delenv("BAKERY_HOME")
    state = settings.load().home
    kept = ["logs/1-us-east-1/team-1.log", "results/1.log", "wandb/offline-run-1/run-1.wandb", "wandb-data/artifacts/a"]
    for name in (*kept, "leases/abc/key", "adopted/c/cluster.json", "wandb/run-2/run-2.wandb"):
        repository.write(state / name, "")
    upload = steps(repository, "nightly", "bake")["Keep the logs and the offline W&B runs"]
    roots = [root for line in upload["with"]["path"].split() for root in repository.home.glob(line.removeprefix("~/"))]
    uploaded = {str(path.relative_to(state)) for root in roots for path in (root, *root.rglob("*")) if path.is_file()}
    assert upload["if"] == "always()" and uploaded == set(kept)


@pytest.mark.slow
def test_the_weekly_job_proposes_constraints_that_a_users_workflows_can_install(repository, tmp_path):
    """With real git, pip and uv. `gh` only notes how it was called."""
    source, origin, scratch = tmp_path / "source", tmp_path / "origin", tmp_path / "runner"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".git", ".venv", ".*cache", "tests"))
    repository.write(".github/bakery-requirements.txt", f"efa-bakery[local] @ git+{source.as_uri()}\n")
    pins = repository.dir / CONSTRAINTS
    pins.write_text(re.sub(r"(?m)^requests==.*", "requests==2.32.3", pins.read_text()))
    gh = repository.write(scratch / "bin/gh", '#!/bin/sh\necho "$*" >>"$RUNNER_TEMP/gh"\n')
    gh.chmod(0o755)
    env = repository.env | {"RUNNER_TEMP": str(scratch), "GITHUB_PATH": str(scratch / "path")}
    env["GITHUB_OUTPUT"] = str(scratch / "output")
    env |= {"PATH": f"{gh.parent}:{env['PATH']}", "UV_CACHE_DIR": str(CACHE / "uv")}

    def bash(script, folder=repository.dir):
        return subprocess.check_output(["bash", "-e", "-c", script], cwd=folder, env=env, text=True)

    for folder in (source, repository.dir):
        bash("git init -q; git add .; git -c user.name=t -c user.email=t@example.invalid commit -qm Start", folder)
    bash(f"git init -q --bare {origin}; git remote add origin {origin}")

    def resolve():
        (scratch / "output").write_text("")
        for step in steps(repository, "update-pins", "resolve").values():
            bash(step.get("run", ""))
        return (scratch / "output").read_text().strip().removeprefix("patch=")

    env["PATCH"] = resolve()
    bash("git checkout -q .")  # the next job has a checkout of its own
    bash(steps(repository, "update-pins", "constraints")["Open or update the pull request"]["run"])
    assert resolve() == "", "once that is merged, there is nothing to propose"

    proposed = bash(f"git show bakery/update-constraints:{CONSTRAINTS}", origin)
    assert "://" not in proposed and "-requests==2.32.3" in (scratch / "body").read_text()
    assert {"uv", "hatchling", "setuptools", "requests", "moto"} <= set(re.findall(r"(?m)^[\w-]+", proposed))
    assert (scratch / "gh").read_text().count("pr create --head bakery/update-constraints") == 1
    bash(steps(repository, "nightly", "matrix")["Install bakery"]["run"])
    assert "team" in bash(f"{scratch}/bakery/bin/bakery ci matrix")
