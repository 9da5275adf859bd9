"""bakery's own workflows, and those that `init` gives a user. tests/e2e/test_account.py runs the nightly's steps."""

import json
import re
import shutil
import subprocess

import pytest
from ruamel.yaml import YAML

from bakery.catalog import instance_types
from bakery.core import settings
from bakery.project import init
from tests.project import CACHE, ROOT

CONSTRAINTS = ".github/bakery-constraints.txt"


@pytest.fixture
def repository(project):
    init.create_project(project.dir, "team", None, "git+https://example.invalid/bakery")
    return project


def steps(repository, workflow, job):
    found = YAML(typ="safe").load(repository.dir / f".github/workflows/{workflow}.yml")["jobs"][job]["steps"]
    return {step.get("name"): step for step in found}


def test_both_repositories_have_bakerys_constraints_where_the_workflows_look(repository):
    expected = (ROOT / "constraints.txt").read_text()
    assert (repository.dir / CONSTRAINTS).read_text() == expected
    assert (ROOT / CONSTRAINTS).read_text() == expected


def test_a_user_gets_no_workflow_that_tests_bakery_itself(repository):
    names = {path.name for path in repository.dir.glob(".github/workflows/*")}
    assert names == {"nightly.yml", "rehearse.yml", "update-pins.yml"}


def test_a_schedule_runs_the_slow_tests_in_two_jobs_that_leave_none_out():
    workflow = YAML(typ="safe").load(ROOT / ".github/workflows/slow.yml")
    job = workflow["jobs"]["slow"]
    one_part, the_rest = (entry["tests"] for entry in job["strategy"]["matrix"]["include"])
    assert workflow["on"]["schedule"]
    assert job["steps"][-1]["run"] == "make slow"
    assert the_rest == f"not {one_part}"
    # pytest fails a job that selects no test.
    assert "mark.slow" in (ROOT / f"tests/e2e/{one_part}.py").read_text()


def test_the_weekly_pull_request_takes_in_the_table_of_instance_types(repository):
    script = steps(repository, "update-pins", "constraints")["Open or update the pull request"]["run"]
    assert f"--include={instance_types.TABLE.relative_to(ROOT)}" in script


def test_every_install_in_a_workflow_follows_the_constraints(repository):
    text = "".join(path.read_text() for path in repository.dir.glob(".github/workflows/*"))
    installs = re.findall(r'pip"? install .*', text.replace("\\\n", " "))
    assert installs
    assert set(re.findall(r"pins=(\S+)", text)) == {CONSTRAINTS}
    for line in installs:
        assert line.endswith('--constraint "$pins" uv') or '--constraints "$pins" --build-constraints "$pins"' in line


def test_a_rehearsal_uses_the_kernel_with_qemu_and_a_hierarchy_for_amazon_linux_2(repository):
    script = "\n".join(step.get("run", "") for step in steps(repository, "rehearse", "bake").values())
    before, bake, _ = script.partition("build --local --kernel --")
    assert bake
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
    roots = []
    for pattern in upload["with"]["path"].split():
        roots += repository.home.glob(pattern.removeprefix("~/"))
    uploaded = {str(path.relative_to(state)) for root in roots for path in (root, *root.rglob("*")) if path.is_file()}
    assert uploaded == set(kept)


def test_the_nightly_keeps_its_logs_even_if_it_fails(repository):
    assert steps(repository, "nightly", "bake")["Keep the logs and the offline W&B runs"]["if"] == "always()"


@pytest.mark.slow
def test_the_weekly_job_proposes_constraints_that_a_users_workflows_can_install(repository, tmp_path):
    """With real git, pip and uv. `gh` only notes how it was called."""
    source = tmp_path / "source"
    origin = tmp_path / "origin"
    scratch = tmp_path / "runner"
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
    assert "://" not in proposed
    assert "-requests==2.32.3" in (scratch / "body").read_text()
    assert {"uv", "hatchling", "setuptools", "requests", "moto"} <= set(re.findall(r"(?m)^[\w-]+", proposed))
    assert (scratch / "gh").read_text().count("pr create --head bakery/update-constraints") == 1
    bash(steps(repository, "nightly", "matrix")["Install bakery"]["run"])
    assert "team" in bash(f"{scratch}/bakery/bin/bakery ci matrix")
