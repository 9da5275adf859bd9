"""What is left of a recipe, its roles and its checks in a container."""

import pytest

from bakery.bake import freeze
from bakery.checks import load as load_checks
from bakery.core import settings
from bakery.recipe import role_order, variables
from bakery.recipe.load import load
from bakery.recipe.lock.lockfile import ArchivePin, Pins
from bakery.recipe.lock.pinning import Pinner
from tests.own_component import write_hello

pytestmark = pytest.mark.usefixtures("project")


def container(name, *sets):
    return load(name, sets).for_container()


def roles_of(recipe):
    return [role.name for role in role_order.of_bake(recipe)]


def with_hello(project, component):
    write_hello(project, component=component)
    project.recipe("r", "extends: efa-debian13-base\ncomponents: {hello: {version: '1'}, docker: {}}")
    return container("r")


def test_a_container_has_no_kernel_part_and_keeps_gdrcopys_library():
    base = container("efa-ubuntu2404").parent
    assert base.left_out == ["nvidia_driver"]
    assert roles_of(base) == ["prepare", "devtools", "gdrcopy", "cuda", "efa", "conda", "cleanup"]
    assert "gdrcopy" in base.archives()


def test_debians_libfabric_needs_no_gdrcopy_so_its_container_downloads_no_archive():
    base = container("efa-debian13").parent
    assert base.left_out == ["nvidia_driver", "gdrcopy", "efa_driver"]
    assert base.archives() == {}


@pytest.mark.parametrize("wish", ["components.gin={}", "components.gdrcopy.url=https://example.com/gdrcopy.tar.gz"])
def test_gdrcopys_library_is_built_on_debian_where_it_is_wanted(wish):
    assert "gdrcopy" in roles_of(container("efa-debian13-base", wish))


@pytest.mark.parametrize("name", ["efa-debian13", "efa-amzn2", "efa-ubuntu2404-docker"])
def test_both_halves_ask_for_the_same_pins(name):
    for whole in load(name).chain:
        half = whole.for_container()
        assert half.archives().items() <= whole.archives().items()
        assert half.environments() == whole.environments()


def test_pinning_a_container_keeps_the_hosts_pins_in_the_lock():
    pinner, whole = Pinner(settings.load(), None), load("efa-debian13-base")
    pins = {name: ArchivePin(source=name, sha256="0" * 64) for name in whole.archives()}
    pinner.save([(whole, Pins(archives=pins))])
    assert pinner.save([(whole.for_container(), Pins())]) == {whole.name: []}
    assert pinner.stored(whole).archives == pins


def test_a_new_driver_or_daemon_does_not_change_what_a_containers_roles_get():
    newer = container("efa-debian13-base", "components.nvidia_driver.version=590.48.01", "components.docker={}")
    assert freeze.variables_of(newer) == freeze.variables_of(container("efa-debian13-base"))


def test_roles_learn_which_half_they_bake():
    of_the_ami, of_the_container = (
        variables.describing(recipe) for recipe in (load("efa-amzn2023"), container("efa-amzn2023"))
    )
    assert (of_the_ami["bakery_container"], of_the_ami["bakery_user"]) == (False, "ec2-user")
    assert (of_the_container["bakery_container"], of_the_container["bakery_user"]) == (True, "root")
    assert of_the_container["kernel_release"] == ""
    assert "kernel_release" not in of_the_ami


@pytest.mark.parametrize(
    ("component", "is_kept"),
    [
        ("description: Plain.", True),
        ("scope: host", False),
        ("only_for_a_kernel: true", False),
        ("{only_for_a_kernel: true, builds_modules: true, scope: userspace}", True),
    ],
)
def test_a_users_component_follows_its_scope(project, component, is_kept):
    recipe = with_hello(project, component)
    assert ("hello" in roles_of(recipe)) == is_kept
    assert ("hello" in variables.describing(recipe)["bakery_components"]) == is_kept
    assert not {"kernel", "docker"} & set(roles_of(recipe))


def test_a_component_that_requires_one_of_the_host_is_installed_and_gets_its_options(project):
    recipe = with_hello(project, "requires: [nvidia_driver]")
    given = variables.describing(recipe)
    assert "hello" in roles_of(recipe)
    assert given["nvidia_driver_version"] == "580.167.08"
    assert "nvidia_driver" not in given["bakery_components"]
    assert "efa_driver_version" not in given


@pytest.mark.parametrize("name", ["efa-debian13", "efa-amzn2023"])
def test_a_containers_checks_lack_nothing_but_devices(name):
    checks = load_checks.of(container(name))
    assert {need for check in checks for need in check.needs} == {"gpu", "efa"}
    assert not {"kernel", "nvidia_driver", "efa_driver"} & {check.role for check in checks}


def test_when_keeps_a_users_check_to_one_half(project):
    project.recipe("r", shell="true")
    project.write(
        "recipes/roles/r/checks/main.yml",
        """
        checks:
          - {name: host, when: not bakery_container, run: 'true'}
          - {name: container, when: bakery_container, run: 'true'}
        """,
    )
    for recipe, name in ((load("r"), "host"), (container("r"), "container")):
        assert [check.name for check in load_checks.of(recipe) if check.role == "r"] == [name]
