"""examples/team, baked from a copy. Each of its parts must have taken effect on a node of the image."""

import hashlib
import json
import shutil

import pytest

from tests.project import ROOT

pytestmark = pytest.mark.slow

EXAMPLE = ROOT / "examples/team"


@pytest.fixture(scope="module")
def image(cloud):
    shutil.copytree(EXAMPLE, cloud.dir, dirs_exist_ok=True)
    return cloud.build("trainer")


@pytest.fixture(scope="module")
def ssh(cloud, image):
    with cloud.instance(image) as ssh:
        yield ssh


@pytest.fixture(scope="module")
def pins(cloud, image):
    return json.loads((cloud.dir / "bakery.lock").read_text())["recipes"]["trainer"]


def test_the_root_script_has_installed_a_package_and_written_to_etc(ssh):
    assert ssh("iperf3 --version").startswith("iperf 3")
    assert ssh("cat /etc/security/limits.d/90-team.conf") == "* soft nofile 65536"


def test_the_login_users_script_has_written_to_that_users_home(ssh, image):
    assert ssh("stat -c %U ~/runs") == image["ssh_user"]
    assert "conda activate train" in ssh("bash -ic 'alias train'")
    ssh("sudo test ! -e /root/runs")


@pytest.mark.parametrize("command", ["printenv HF_HOME", "env -i bash -lc 'printenv HF_HOME'"])
def test_env_reaches_a_plain_command_and_a_login_shell(ssh, command):
    assert ssh(command) == "/scratch/huggingface"


def test_the_conda_env_has_the_files_conda_and_pip_packages(ssh):
    program = "import sys, tqdm, yaml; print(sys.prefix, *sys.version_info[:2])"
    assert ssh(f"bash -lc 'conda activate train && python -c \"{program}\"'") == "/opt/conda/envs/train 3 12"


def test_the_file_is_copied(ssh):
    assert ssh("cat /etc/nccl.conf") == (EXAMPLE / "files/nccl.conf").read_text().strip()


def test_the_role_got_the_recipes_variable_in_place_of_its_default(ssh):
    assert ssh("cat /etc/tmpfiles.d/scratch.conf") == "d /scratch 1777 root root 14d"


def test_the_role_of_the_requirements_file_is_pinned_and_has_run(ssh, pins):
    assert "platform.banner" in json.dumps(pins["galaxy"])
    assert ssh("cat /etc/motd") == "Ask in the platform channel before you change this node."


def test_the_component_is_pinned_has_its_options_and_is_on_the_path(ssh, pins):
    release = (EXAMPLE / "components/node_report/releases/node-report-1.0.sh").read_bytes()
    assert pins["archives"]["node_report"]["sha256"] == hashlib.sha256(release).hexdigest()
    report = ssh("node-report").splitlines()
    assert report[0] == "node-report 1.0"
    assert [line.split()[0] for line in report[-2:]] == ["/", "/scratch"]


def test_the_teams_checks_have_passed_in_the_boot_test(cloud, image):
    checks = cloud.json("show", "trainer")["checks"]
    own = sorted((check["role"], check["status"]) for check in checks if check["role"] in ("scratch", "node_report"))
    assert own == [("node_report", "passed"), ("scratch", "passed"), ("scratch", "passed")]


def test_the_image_passes_its_gate(cloud, image):
    cloud.run("qualify", "trainer", "--promote")
    assert cloud.run("resolve", "trainer:stable").stdout.strip() == image["ami_id"]
