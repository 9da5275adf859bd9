"""constraints.txt against pyproject.toml, and the installs that must follow it."""

import ast
import json
import re
import subprocess
import tomllib
from datetime import UTC, datetime, timedelta
from importlib import metadata

import pytest
from botocore.utils import generate_login_cache_key
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from bakery import aws
from bakery.core import settings
from tests.project import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
LINES = (ROOT / "constraints.txt").read_text().splitlines()


def pins(environment):
    """The version of each package, where the markers have these values."""
    applying = [pin for pin in map(Requirement, LINES) if not pin.marker or pin.marker.evaluate(environment)]
    versions = {canonicalize_name(pin.name): next(iter(pin.specifier)).version for pin in applying}
    assert len(versions) == len(applying), "a package is pinned twice"
    return versions


def declared():
    project = PYPROJECT["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    groups += [PYPROJECT["build-system"]["requires"], PYPROJECT["dependency-groups"]["build"]]
    return [Requirement(line) for group in groups for line in group if not line.startswith(project["name"])]


def test_the_constraints_hold_only_names_versions_and_markers():
    assert [line for line in LINES if not re.fullmatch(r"[a-z0-9-]+==[\w.]+( ; [\w .'<>=!]+)?", line)] == []


@pytest.mark.parametrize("python", ["3.11.0", "3.11.7", "3.12.3", "3.13.0", "3.14.0"])
def test_each_declared_package_has_a_pin_that_fits(python):
    pinned = pins({"python_full_version": python, "python_version": python.rpartition(".")[0]})
    for wanted in declared():
        version = pinned.get(canonicalize_name(wanted.name))
        assert version, f"{wanted} has no pin: run `make constraints`"
        assert version in wanted.specifier, f"{wanted} is pinned at {version}: run `make constraints`"


def direct_needs(wanted):
    """What an installed package requires. The build backend is installed only while it builds, and so has none."""
    extras = {"", *wanted.extras}
    for installed in metadata.distributions(name=wanted.name):
        for need in map(Requirement, installed.requires or []):
            if not need.marker or any(need.marker.evaluate({"extra": extra}) for extra in extras):
                yield need


def all_needed_names():
    waiting = declared()
    seen = set()
    while waiting:
        wanted = waiting.pop()
        key = (canonicalize_name(wanted.name), frozenset(wanted.extras))
        if key not in seen:
            seen.add(key)
            waiting.extend(direct_needs(wanted))
    return {name for name, _ in seen}


def test_what_the_declared_packages_need_is_pinned_too():
    needed = all_needed_names()
    assert {"botocore", "awscrt", "pydantic-core"} <= needed
    assert needed - pins({}).keys() == set(), "run `make constraints`"


def test_make_setup_follows_the_constraints_for_uv_the_packages_and_the_build():
    plan = subprocess.check_output(["make", "--dry-run", "--always-make", "setup"], cwd=ROOT, text=True)
    uv, packages = re.findall(r"pip install .*", plan.replace("\\\n", " "))
    assert uv.endswith("--constraint constraints.txt uv")
    assert "--constraints constraints.txt --build-constraints constraints.txt" in packages


def test_ansible_has_a_ceiling():
    [wanted] = [requirement for requirement in declared() if requirement.name == "ansible-core"]
    assert "<" in {clause.operator for clause in wanted.specifier}


def test_ansible_runs_on_the_oldest_python_of_our_images():
    source = metadata.distribution("ansible-core").locate_file("ansible/module_utils/basic.py").read_text()
    amazon_linux_2023 = (3, 9)
    assert ast.literal_eval(re.search(r"^_PY_MIN = (.*)", source, re.MULTILINE)[1]) <= amazon_linux_2023


def test_a_profile_of_aws_login_gives_its_credentials(project, monkeypatch):
    session = "arn:aws:iam::123456789012:user/someone"
    keys = {"accessKeyId": "from-aws-login", "secretAccessKey": "login-secret", "sessionToken": "login-token"}
    keys |= {"accountId": "123456789012", "expiresAt": (datetime.now(UTC) + timedelta(days=1)).isoformat()}
    token = {"accessToken": keys, "refreshToken": "-", "dpopKey": "-", "clientId": "-"}
    cached = project.write(f"cache/{generate_login_cache_key(session)}.json", json.dumps(token))
    config = project.write("aws-config", f"[default]\nlogin_session = {session}\nregion = us-east-1\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(config))
    monkeypatch.setenv("AWS_LOGIN_CACHE_DIRECTORY", str(cached.parent))
    assert aws.connect(settings.load()).session.get_credentials().access_key == "from-aws-login"
