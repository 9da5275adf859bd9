"""Work that starts before its role's turn: where the playbook places it, and the helpers that do it."""

import fcntl
import subprocess
from dataclasses import replace

import pytest

from bakery.bake import head_start, playbook
from tests.project import until
from tests.unit.build_specs import step_of
from tests.unit.builder import Builder

STACK = "devtools: {}, conda: {}, cuda: {version: '13.0'}, efa: {source: distro}"


def steps_of(project, components, mine=None):
    """The steps in words. `mine` is the `order` of a user's component."""
    if mine:
        project.write("components/mine/meta/component.yml", f"description: Mine.\norder: {mine}")
        project.write("components/mine/tasks/main.yml", "- ping:")
        components += ", mine: {}"
    project.recipe("r", f"os: debian13\ncomponents: {{{components}}}")
    words = []
    for step in playbook.variables(step_of().spec)["bakery_component_steps"]:
        if step["tasks"] == "ahead":
            words.append("ahead: " + " ".join(role.removeprefix("roles/") for role in step["roles"]))
        elif step["role"] != "playbook":
            words.append(step["role"].partition("/")[2])
    return words


def test_later_roles_start_after_the_kernels_role_which_may_reboot(project):
    assert steps_of(project, STACK) == ["kernel", "ahead: cuda efa conda", "devtools", "cuda", "efa", "conda"]


def test_nothing_starts_ahead_of_a_users_component(project):
    steps = steps_of(project, STACK, mine=60)
    assert steps == ["kernel", "ahead: cuda", "devtools", "cuda", "mine", "ahead: conda", "efa", "conda"]


def test_a_role_that_is_next_anyway_gets_no_head_start(project):
    assert steps_of(project, "conda: {}") == ["conda"]


def test_an_older_playbook_in_a_mix_is_given_no_step_that_it_lacks(project):
    steps_of(project, STACK)
    spec = step_of().spec
    older = tuple(file for file in spec.playbook["playbook"] if file.name != "tasks/ahead.yml")
    assert head_start.roles_by_leader(replace(spec, playbook=spec.playbook | {"playbook": older})) == {}


@pytest.mark.parametrize(
    ("components", "mine", "early"),
    [("devtools: {}", 500, True), ("devtools: {}", 5, False), ("conda: {}", None, False)],
)
def test_the_package_lists_are_fetched_at_boot_only_if_devtools_is_first_to_need_them(project, components, mine, early):
    steps_of(project, components, mine)
    assert head_start.may_refresh_package_lists(step_of().spec) == early


@pytest.fixture
def builder(tmp_path):
    """Its micromamba makes a prefix only once the file `go` exists, and fails once if the file `fail` does."""
    made = Builder.with_helpers(tmp_path)
    for name in ("conda", "envs/plain", "envs/built"):
        made.write(f"packages/{name}.conda", "@EXPLICIT\nzlib-1.3\n")
    made.write("packages/envs/built.compiled", "psutil\n")
    made.write("micromamba/whole", "")
    made.program("programs/curl")
    made.program("programs/bzip2")
    made.program("bin/retry", 'exec "$@"')
    create = f"""until [ -e {tmp_path}/go ]; do sleep 0.01; done
        ! rm {tmp_path}/fail || exit 1
        for last; do :; done
        mkdir -p "$last/conda-meta" """
    made.program("micromamba/bin/micromamba", create)
    yield made
    let_go(made)


def let_go(builder):
    """Let the background finish, and wait for it as the clean-up does."""
    builder.write("go", "")
    subprocess.run(["flock", builder.top / "bin/prefetch", "true"], check=True)


def prefixes_made(builder):
    calls = builder.calls.read_text().splitlines() if builder.calls.exists() else []
    return [call.split()[-1].removeprefix(f"{builder.top}/") for call in calls if call.startswith("micromamba")]


def test_the_role_waits_for_an_env_in_the_background_and_does_not_make_it_again(builder):
    builder.run("conda-ahead", "conda", builder.top / "opt")
    until(lambda: prefixes_made(builder))
    with subprocess.Popen([builder.top / "bin/conda-env", "conda", builder.top / "opt"]) as role:
        builder.write("go", "")
    assert role.returncode == 0
    assert prefixes_made(builder) == ["opt"]


def test_the_role_makes_an_env_that_failed_in_the_background(builder):
    builder.write("fail", "")
    builder.run("conda-ahead", "conda", builder.top / "opt", "plain")
    let_go(builder)
    assert builder.run("conda-env", "conda", builder.top / "opt")
    assert prefixes_made(builder) == ["opt", "opt"]


def test_an_env_that_compiles_waits_for_its_turn(builder):
    builder.run("conda-ahead", "conda", builder.top / "opt", "built", "plain")
    let_go(builder)
    assert prefixes_made(builder) == ["opt", "opt/envs/plain"]


def test_what_the_base_has_is_left_alone_until_its_turn(builder):
    builder.write("opt/bin/conda", "the base's")
    builder.run("conda-ahead", "conda", builder.top / "opt", "plain")
    let_go(builder)
    assert prefixes_made(builder) == ["opt/envs/plain"]
    assert (builder.top / "opt/bin/conda").read_text() == "the base's"


def test_no_env_starts_in_a_folder_that_the_role_will_empty(builder):
    (builder.top / "opt").mkdir()
    builder.run("conda-ahead", "conda", builder.top / "opt", "plain")
    let_go(builder)
    assert prefixes_made(builder) == []


def test_a_resumed_bake_does_not_take_a_half_made_conda_for_the_bases(builder):
    builder.write("fail", "")
    builder.run("conda-ahead", "conda", builder.top / "opt")
    let_go(builder)
    builder.write("opt/bin/conda", "half made")
    builder.run("conda-ahead", "conda", builder.top / "opt")
    let_go(builder)
    assert (builder.top / "opt/conda-meta/bakery-pins").exists()


def test_pip_in_the_background_keeps_out_of_the_build_folder_and_gets_no_lock_of_the_clean_ups(builder):
    builder.write("packages/envs/plain.pip", "six==1.17.0\n")
    builder.write("python", f'#!/bin/sh\n{{ echo "$TMPDIR"; ls -l /proc/$$/fd; }} >{builder.top}/seen\n')
    create = f'for last; do :; done; mkdir -p "$last/conda-meta" "$last/bin"; cp {builder.top}/python "$last/bin"'
    builder.program("micromamba/bin/micromamba", create)
    builder.run("conda-ahead", "conda", builder.top / "opt", "plain")
    let_go(builder)
    scratch, _, open_files = (builder.top / "seen").read_text().partition("\n")
    assert scratch == str(builder.top / "ahead")
    assert "bin/prefetch" not in open_files


def test_an_install_with_nothing_to_do_still_outwaits_the_early_refresh(builder):
    builder.write("packager", "apt\n")
    builder.program("programs/dpkg-query", "echo installed jq")
    builder.program("programs/flock", 'exec /usr/bin/flock --nonblock "$@"')
    assert not builder.run("packages", "install", "jq")
    with (builder.top / "packager").open() as refreshing:
        fcntl.flock(refreshing, fcntl.LOCK_EX)
        builder.run("packages", "install", "jq", code=1)
