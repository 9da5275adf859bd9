"""The shipped roles, run a second time on the same builder, change nothing."""

import json

import pytest

from tests import standins
from tests.standins.system import bases

pytestmark = pytest.mark.slow
toolbox = bases.toolbox


def second_run_role(cloud, roles):
    """Writes a role that runs these shipped roles again, and gives the entry for a recipe's `roles`."""
    tasks = [{"name": "The second run begins", "ansible.builtin.meta": "noop"}]
    tasks += [{"name": f"Run {role} again", "ansible.builtin.include_role": {"name": role}} for role in roles]
    cloud.write("recipes/roles/again/tasks/main.yml", json.dumps(tasks))
    return "./roles/again"


def second_run(cloud, recipe):
    """The outcome of each task of the second run, from the bake's log, as pairs of the task and its status."""
    log = cloud.run("show", recipe, "--log").stdout
    lines = [line.partition("amazon-ebs.image: ")[2] for line in log.splitlines()]
    outcomes = []
    for line in lines[lines.index("TASK [again: The second run begins]") :]:
        if line.startswith("TASK [cleanup: "):
            break
        if line.startswith("TASK ["):
            task = line.removeprefix("TASK [").removesuffix("]")
        elif line in ("ok", "changed", "skipped"):
            outcomes.append((task, line))
    return outcomes


def assert_second_run_changed_nothing(cloud, recipe, roles):
    outcomes = second_run(cloud, recipe)
    assert {task.partition(":")[0] for task, _ in outcomes} >= set(roles)
    assert [task for task, status in outcomes if status == "changed"] == []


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
