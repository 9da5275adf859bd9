"""The shipped roles, run a second time on the same builder, change nothing."""

import json

import pytest

from tests import standins
from tests.second_run import assert_second_run_changed_nothing, second_run_role
from tests.standins.system import bases

pytestmark = pytest.mark.slow
toolbox = bases.toolbox


def bake_twice(cloud, name, roles, *options, **recipe):
    recipe["roles"] = [second_run_role(cloud, roles)]
    cloud.write(f"recipes/{name}.yaml", json.dumps(recipe))
    cloud.build(name, *options)


def test_a_whole_stack_on_amazon_linux_2023(cloud, toolbox, tmp_path):
    def archive(name, version):
        return standins.archive(tmp_path, name, version) | {"version": version}

    driver = standins.runfile(tmp_path, "nvidia_driver", "580.167.08") | {"version": "580.167.08"}
    driver["fabric_manager"] = standins.archive(tmp_path, "fabric_manager", "580.167.08")
    driver["nvlsm"] = archive("nvlsm", "2025.03.1")
    components = {
        "devtools": {},
        "conda": {"envs": {"work": {"conda": ["python=3.11"], "pip": ["six"], "aliases": ["old"]}}},
        "nvidia_driver": driver,
        "gdrcopy": archive("gdrcopy", "2.5.1"),
        "cuda": standins.runfile(tmp_path, "cuda", "13.0.2") | {"version": "13.0"},
        "efa": archive("efa", "1.50.0"),
        "nccl": archive("nccl", "2.29.7"),
        "aws_ofi_nccl": archive("aws_ofi_nccl", "1.19.2"),
        "nccl_tests": archive("nccl_tests", "2.19.6"),
        "old_paths": {},
    }
    cloud.write("recipes/note.txt", "A note.\n")
    roles = ["prepare", "kernel", *components, "recipe_files"]
    bake_twice(
        cloud,
        "stack",
        roles,
        os="amzn2023",
        base=bases.disguised(cloud, toolbox, "amzn2023"),
        targets=["p6-b200.48xlarge"],
        components=components,
        files={"note.txt": "~/notes/"},
    )
    assert_second_run_changed_nothing(cloud, "stack", roles)


def test_yum_and_the_python_of_amazon_linux_2(cloud, toolbox, tmp_path):
    components = {
        "devtools": {},
        "conda": {},
        "nvidia_driver": standins.runfile(tmp_path, "nvidia_driver", "570.195.03") | {"version": "570.195.03"},
    }
    roles = ["prepare", "kernel", *components]
    bake_twice(cloud, "old", roles, os="amzn2", base=bases.disguised(cloud, toolbox, "amzn2"), components=components)
    assert_second_run_changed_nothing(cloud, "old", roles)


def test_debians_packages_with_efas_modules_and_docker(cloud, toolbox, tmp_path):
    components = {
        "nvidia_driver": standins.runfile(tmp_path, "nvidia_driver", "580.167.08") | {"version": "580.167.08"},
        "cuda": {"version": "13.0"},
        "efa_driver": standins.archive(tmp_path, "efa_driver", "3.1.0") | {"version": "3.1.0"},
        "efa": {"source": "distro"},
        "nccl": {"version": "2.29.3"},
        "docker": standins.container_toolkit(tmp_path, "1.19.1"),
    }
    roles = ["prepare", "kernel", *components]
    bake_twice(cloud, "debian", roles, base={"recipe": "toolbox"}, components=components)
    assert_second_run_changed_nothing(cloud, "debian", roles)


def test_a_kernel_of_its_own(cloud):
    bake_twice(cloud, "booted", ["local_kernel"], "--kernel", os="debian13")
    assert_second_run_changed_nothing(cloud, "booted", ["local_kernel"])
