"""Bakes against plain Packer and Ansible, and against their own commands in one shell."""

import shlex
import shutil
import subprocess
from collections.abc import Iterator
from statistics import median
from typing import Any

from ruamel.yaml import YAML

from bakery.bake.ami import packer
from bakery.core import assets, settings
from benchmarks.bench import PAIRS, Project, Row, row_of, timed

BASE = "efa-debian13-base"


def _plain(project: Project, recipe: str) -> float:
    """The rendered template and roles, with Ansible's default settings."""
    out = project.folder / f"plain-{recipe}"
    shutil.rmtree(out, ignore_errors=True)
    project.bakery("render", recipe, "--out", out)
    defaults = (
        "[defaults]\nhost_key_checking = false\nroles_path = own:components\n"
        "[ssh_connection]\nssh_common_args = -o UserKnownHostsFile=/dev/null\n"
    )
    (out / "ansible/ansible.cfg").write_text(defaults)
    return timed(lambda: project.run(packer.default_path(settings.load()), "build", ".", cwd=out))


def _floor_script() -> str:
    """What the base's roles run on the builder, less the small files that they write."""

    def variables(role: str) -> dict[str, list[str] | dict[str, list[str]]]:
        return dict(YAML(typ="safe").load(assets.ROLES / role / "vars/main.yml"))

    def script(path: str, **inputs: str) -> str:
        assignments = [f"{name}={value}" for name, value in inputs.items()]
        return shlex.join(["env", *assignments, "sh", "-c", (assets.ROLES / path).read_text()])

    inputs, cuda = "/var/tmp/bakery", "/usr/local/cuda-13.0-conda"
    tools = variables("devtools")
    by_packager = tools["devtools_by_packager"]
    assert isinstance(by_packager, dict)
    left_out = (assets.ROLES / "cleanup/files/left_out.py").read_text()
    environments = (assets.ROLES / "cleanup/files/environments.py").read_text()
    inventory = (assets.ROLES / "cleanup/files/inventory.py").read_text()
    lines = [
        "set -e; tar -xf /var/tmp/inputs.tar -C /var/tmp",
        "PATH=/var/tmp/bakery/bin:$PATH; build-folder 0",
        shlex.join(["packages", "install", *tools["devtools_everywhere"], *by_packager["apt"]]),
        "conda-env conda /opt/conda; chown -hR admin: /opt/conda; conda-env cuda /opt/bakery/cuda",
        "build-tools",
        script("cuda/files/link-targets.sh", cuda_env="/opt/bakery/cuda", cuda_home=cuda, done_marker="/dev/null"),
        f"ln -s lib64 {cuda}/lib; ln -s {cuda} /usr/local/cuda",
        shlex.join(["packages", "install", *variables("efa")["efa_distro_packages"]]),
        "conda-env nccl /opt/bakery/nccl",
        script(
            "nccl/files/link.sh", cuda_home="/usr/local/cuda", nccl_prefix="/opt/bakery/nccl", done_marker="/dev/null"
        ),
        "ldconfig",
        shlex.join(["python3", "-c", left_out, f"{inputs}/left_out.json"]),
        shlex.join(["python3", "-c", environments, inputs, "apt"]),
        shlex.join(["python3", "-c", inventory, inputs, "/etc/bakery/manifest.json", "apt"]),
        f"export bakery_inputs={inputs} bakery_bin={inputs}/bin bakery_build={inputs}/build bakery_container=false",
        script("cleanup/files/wipe.sh"),
    ]
    return "\n".join(lines)


def _floor(project: Project) -> float:
    """The container is up before the clock starts."""
    ec2 = project.ec2
    quick: Any = {"Delay": 0.1, "MaxAttempts": 3000}  # the stubs know only whole seconds
    base = project.bakery("plan", BASE)[0]["base_ami_id"]
    id = ec2.run_instances(ImageId=base, InstanceType="c6i.large", MinCount=1, MaxCount=1)["Instances"][0]["InstanceId"]
    ec2.get_waiter("instance_running").wait(InstanceIds=[id], WaiterConfig=quick)
    container = project.run("podman", "ps", "--format={{.Names}}", f"--filter=name={id}").strip()
    inputs = (project.folder / f"plain-{BASE}/inputs.tar").read_bytes()
    shell = ["podman", "exec", "--interactive", container, "sh", "-c"]
    subprocess.run([*shell, "cat >/var/tmp/inputs.tar"], input=inputs, check=True, capture_output=True)

    def work() -> None:
        project.run(*shell, f"set -a; . /run/local-cloud/environment; set +a\n{_floor_script()}")
        ec2.stop_instances(InstanceIds=[id])
        image = ec2.create_image(InstanceId=id, Name=f"floor-{id}")["ImageId"]
        ec2.get_waiter("image_available").wait(ImageIds=[image], WaiterConfig=quick)

    seconds = timed(work)
    ec2.terminate_instances(InstanceIds=[id])
    return seconds


def _child(project: Project, text: str) -> float:
    """The whole `build` of a child whose one task writes this text."""
    project.write("recipes/roles/one/tasks/main.yml", [{"copy": {"dest": "/etc/one", "content": text}}])
    project.write("recipes/child.yaml", {"base": {"recipe": BASE}, "roles": ["./roles/one"]})
    return timed(lambda: project.bakery("build", "child"))


def cold_and_child(project: Project) -> Iterator[Row]:
    project.bakery("lock", BASE)
    whole, cold, plain, floor, chain, changed = [], [], [], [], [], []
    for _ in range(PAIRS):
        whole.append(timed(lambda: project.bakery("build", BASE, "--force")))
        cold.append(whole[-1] - project.bakery("show", BASE)["timings"]["boot_test"])
        plain.append(_plain(project, BASE))
        floor.append(_floor(project))
        chain.append(whole[-1] + _child(project, "first"))
        changed.append(_child(project, "second"))
    note = f"{median(whole):.0f} s with the boot test"
    yield row_of("Cold bake of the base, against plain Packer and Ansible", cold, plain, note)
    yield row_of("The same, against the bare commands in sequence", cold, floor)
    yield row_of("A change to a small child, against parent and child cold", changed, chain)


def small_tasks(project: Project) -> Iterator[Row]:
    kinds = (
        lambda n: {"copy": {"dest": f"/opt/file-{n}", "content": str(n)}},
        lambda n: {"file": {"path": f"/opt/folder-{n}", "state": "directory"}},
        lambda n: {"command": f"touch /opt/mark-{n}"},
    )
    project.write("recipes/roles/many/tasks/main.yml", [kinds[n % 3](n) for n in range(60)])
    project.write("recipes/many.yaml", {"os": "debian13", "roles": ["./roles/many"]})
    ours, plain = [], []
    for _ in range(PAIRS):
        ours.append(timed(lambda: project.bakery("build", "many", "--force")))
        plain.append(_plain(project, "many"))
    yield row_of("60 small tasks, the whole `build`, against plain Packer and Ansible", ours, plain)
