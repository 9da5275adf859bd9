"""The helpers of the shipped roles, with programs that only note their arguments, and the roles outside a bake."""

import json
import os
import subprocess

import pytest

from bakery.core import assets
from tests.project import BIN
from tests.unit.builder import Builder


@pytest.fixture
def builder(tmp_path):
    return Builder.with_helpers(tmp_path)


def test_the_package_manager_is_the_catalogs_whatever_the_system_calls_itself(builder):
    builder.write("packager", "dnf\n")
    builder.program("programs/rpm", "exit 1")
    builder.program("programs/dnf")
    builder.program("programs/apt-get", "exit 1")
    builder.run("build-tools", "libhwloc-dev/hwloc-devel")
    assert "dnf install -y gcc gcc-c++ hwloc-devel make xz" in builder.calls.read_text().splitlines()


@pytest.fixture
def apt(builder):
    """A builder whose apt-get fails at its first install."""
    builder.write("packager", "apt\n")
    builder.program("programs/dpkg-query")
    builder.program("programs/pgrep")
    failed = builder.top / "failed"
    builder.program("programs/apt-get", f'case "$*" in *install*) [ -e {failed} ] || ! touch {failed} ;; esac')
    return builder


def test_apt_tries_again_after_a_failed_download(apt):
    apt.program("programs/dpkg")
    assert apt.run("packages", "install", "jq")


def test_apt_does_not_try_again_after_a_package_failed_as_it_was_set_up(apt):
    apt.program("programs/dpkg", "echo The following packages are only half configured")
    apt.run("packages", "install", "jq", code=1)
    assert apt.calls.read_text().count(" install ") == 1


@pytest.mark.parametrize("action", ["install", "remove", "hold"])
def test_an_action_on_no_packages_does_nothing(apt, action):
    assert not apt.run("packages", action)
    assert not apt.calls.exists()


def test_a_module_that_came_with_the_base_is_built_again_and_only_once(builder):
    builder.program("programs/dkms", '[ "$1" != status ] || echo "mine/1.0, 6.1.0, x86_64: installed"')
    assert builder.run("dkms-install", "mine", "1.0", "6.1.0")
    assert not builder.run("dkms-install", "mine", "1.0", "6.1.0")
    assert [call.split()[1] for call in builder.calls.read_text().splitlines()] == [
        "status",
        "remove",
        "add",
        "install",
    ]


@pytest.fixture
def env(builder):
    """The path of an env that conda-env has made."""
    prefix = builder.top / "env"
    builder.write("packages/work.conda", "@EXPLICIT\nzlib-1.3\n")
    builder.write("micromamba/whole", "")
    builder.program("micromamba/bin/micromamba", f"mkdir -p {prefix}/conda-meta")
    assert builder.run("conda-env", "work", prefix)
    (prefix / "earlier").touch()
    return prefix


def test_an_env_whose_pins_are_unchanged_is_kept(builder, env):
    assert not builder.run("conda-env", "work", env)
    assert (env / "earlier").exists()


def test_an_env_whose_pins_changed_is_made_afresh(builder, env):
    builder.write("packages/work.conda", "@EXPLICIT\nzlib-1.4\n")
    assert builder.run("conda-env", "work", env)
    assert not (env / "earlier").exists()


def test_a_role_outside_a_bake_says_what_it_lacks(tmp_path):
    (tmp_path / "play.yml").write_text(json.dumps([{"hosts": "all", "gather_facts": False, "roles": ["devtools"]}]))
    argv = [BIN / "ansible-playbook", "--check", "--connection=local", "--inventory=builder,", tmp_path / "play.yml"]
    env = os.environ | {"ANSIBLE_ROLES_PATH": str(assets.ROLES), "LC_ALL": "C.UTF-8"}
    done = subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 2
    assert "need the variables and helpers of a bake: bakery_inputs" in done.stdout


def test_every_shipped_role_depends_on_the_one_that_says_so():
    roles = [role for role in assets.ROLES.iterdir() if role.name != "prepare"]
    assert [role.name for role in roles if "[prepare]" not in (role / "meta/main.yml").read_text()] == []
