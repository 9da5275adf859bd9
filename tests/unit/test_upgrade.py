"""The key `upgrade`: its values, the packages that it leaves alone, and its part in a BuildSpec."""

import pytest

from bakery.bake import earlier_inputs, playbook
from bakery.core.errors import BadInput
from bakery.recipe import role_order, upgrade
from bakery.recipe.load import load
from tests.unit.build_specs import step_of
from tests.unit.own_roles import changed_by


def level_of(project, text):
    project.recipe("r", f"os: debian13\nupgrade: {text}")
    return load("r").written.upgrade


@pytest.mark.parametrize(
    ("text", "level"),
    [("Security", "security"), ("ALL", "all"), ("None", "none"), ("false", "none"), ("no", "none"), ("Off", "none")],
)
def test_the_level_is_taken_as_people_type_it(project, text, level):
    assert level_of(project, text) == level


@pytest.mark.parametrize("text", ["true", "yes", "On", "secuirty", "1", "[security]"])
def test_any_other_value_is_refused_with_the_choices(project, text):
    with pytest.raises(BadInput, match=r"r\.yaml:2.*security"):
        level_of(project, text)


def test_extends_passes_it_on_and_a_parent_does_not(project):
    level_of(project, "security")
    project.recipe("twin", "extends: r")
    project.recipe("child", "base: {recipe: r}")
    assert load("twin").resolved()["upgrade"] == "security"
    assert load("child").written.upgrade == "none"
    assert "upgrade" not in load("child").resolved()


STAYING = """
linux-image-6.8.0-1021-aws linux-image-cloud-amd64 linux-headers-aws linux-aws linux-aws-6.8-headers-6.8.0-1021
linux-modules-extra-6.8.0-1021-aws linux-kbuild-6.1 kernel kernel6.12 kernel6.12-devel kernel-devel kernel-modules-extra
nvidia-driver-570 nvidia-fabricmanager-570 nvidia-fabric-manager libnvidia-ml1:amd64 libcuda1 kmod-nvidia-open-dkms
firmware-nvidia-gsp cuda-drivers cuda-toolkit-12-8 libcublas-12-8 libnccl2 libnccl-ofi efa efa-nv-peermem
libfabric1-aws libfabric-aws-devel openmpi40-aws gdrdrv-dkms kubelet libnvvm-13-0 libnvptxcompiler-13-0
libnvvm4 libnvblas12 libnvtoolsext1 libcuinj64-12.4 libaccinj64-12.4"""
MOVING = """openssl libc6 libcurl4 libcups2 util-linux linux-libc-dev linux-base kmod kmod-libs dkms kernel-srpm-macros
kernel-livepatch-repo-s3 default-jre libfabric1 openmpi-bin libnvme1 containerd efibootmgr linux-firmware
linux-sysctl-defaults libnvtt2"""


def test_the_kernel_and_the_gpu_stack_are_left_alone_and_their_lookalikes_are_not():
    assert [name for name in STAYING.split() if not upgrade.leaves_alone(name)] == []
    assert [name for name in MOVING.split() if upgrade.leaves_alone(name)] == []


def test_none_bakes_what_a_recipe_without_the_key_does(project):
    project.recipe("r", "os: debian13")
    assert changed_by(lambda: level_of(project, "none")) == []


def test_a_plan_names_the_key(project):
    level_of(project, "security")
    assert changed_by(lambda: level_of(project, "all")) == ["upgrade"]
    assert "upgrade" in earlier_inputs.of(load("r"), step_of().spec)


def test_it_runs_after_the_recipes_roles_in_an_ami_and_in_a_container(project):
    project.recipe("r", "os: debian13\nupgrade: all\nscripts: [{run: 'true'}]", shell="true")
    given = playbook.variables(step_of().spec)
    steps = [step["role"] for step in given["bakery_component_steps"] + given["bakery_own_steps"]]
    assert steps[-2:] == ["own/r", "roles/recipe_upgrade"] and steps.count("roles/recipe_upgrade") == 1
    assert [role.name for role in role_order.of_bake(load("r").for_container())][-2:] == ["recipe_upgrade", "cleanup"]


def test_it_gets_the_versions_that_a_parent_has_named(project):
    project.recipe("parent", "os: debian13\ncomponents: {devtools: {packages: [jq=1.7.1-6, tree]}}")
    project.recipe("r", "base: {recipe: parent}\nupgrade: all\ncomponents: {devtools: {packages: [htop]}}")
    assert playbook.variables(step_of().spec)["bakery_upgrade_pins"] == ["jq=1.7.1-6"]
