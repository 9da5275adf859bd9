"""Work that starts before its role's turn: where the playbook places it, and the helpers that do it."""

import subprocess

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
