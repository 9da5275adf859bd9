"""The keys `scripts` and `env` through real bakes, and what the image's shells, jobs and ranks then see."""

import hashlib
import json
import time

import pytest

from tests import standins

pytestmark = pytest.mark.slow

TOKEN = {"DEPLOY_TOKEN": "t0k3n {{ 7*7 }} 'of' the $bake"}
ODD = "a  b 'c' \"d\" $HOME #e `id` {{ x }} \\n é"
RECIPE = f"""
base: {{recipe: mpi}}
secrets: [DEPLOY_TOKEN]
files: {{./lib.sh: /opt/team/lib.sh}}
env: {{ODD: {json.dumps(ODD)}, FI_PROVIDER: efa, FLAG: True, PATH: "/opt/team/bin:$PATH", LAYER: parent}}
scripts:
  - ./setup.sh
  - user: login
    run: |
      echo "$USER $HOME $PWD $(id -Gn | grep -ow team) $FLAG" >>~/seen
      echo '# {{{{ text }}}} ${{stays}}' >>~/.bashrc
      echo "token: $DEPLOY_TOKEN" >/dev/stderr
      sudo touch /opt/team/by-sudo
      cat
  - ./tool.py
roles: [./roles/facts, ./roles/clock]
"""
SETUP = """#!/bin/sh
. /opt/team/lib.sh
groupadd team && usermod -aG team admin
sleep 600 &
echo first words
sleep 4
echo last words
printf %s "$DEPLOY_TOKEN" | sha256sum >/opt/team/token-digest
ps -eo args >/dev/shm/commands
case $(cat /dev/shm/commands) in *"$DEPLOY_TOKEN"*) exit 9 ;; esac"""


@pytest.fixture(scope="module")
def baked(lab):
    """The lines of the build of `scripted` without their clock, each with the time at which it came."""
    lab.recipe("scripted", RECIPE)
    lab.write("recipes/lib.sh", "broken() {\n    false\n}\n")
    lab.write("recipes/setup.sh", "").write_bytes(SETUP.replace("\n", "\r\n").encode("utf-8-sig"))
    lab.write("recipes/tool.py", "#!/usr/bin/env python3\nopen('/opt/team/by-python', 'w')\n")
    lab.write("recipes/roles/facts/tasks/main.yml", "- shell: echo run >>/opt/team/runs")
    lab.write("recipes/roles/clock/meta/main.yml", "dependencies: [{role: facts}]")
    build = lab.start("build", "scripted", env=TOKEN)
    lines = {line.partition("] ")[2].strip(): time.monotonic() for line in build.stderr}
    assert build.wait() == 0, "\n".join(lines)
    return lines


@pytest.fixture(scope="module")
def on_nodes(lab, baked):
    """Runs a command on the first of two nodes of a child of `scripted`."""
    lab.recipe("heir", "base: {recipe: scripted}\nenv: {LAYER: child, PATH: '/opt/heir:${PATH}'}")
    lab.build("heir")
    lab.run("cluster", "up", "heirs", "--image", "heir", "--nodes", "2")
    yield lambda command: lab.run("cluster", "ssh", "heirs", "--", command).stdout
    lab.run("cluster", "down", "heirs", "--yes")


def test_output_is_shown_while_the_script_runs_and_is_masked(lab, baked):
    assert baked["last words"] - baked["first words"] > 1  # output that is held back comes all at once
    assert "token: [redacted]" in baked
    log = lab.run("show", "scripted", "--log").stdout
    assert "first words" in log and "token: [redacted]" in log and "t0k3n" not in log


def test_scripts_ran_as_their_users_and_a_dependency_ran_once(on_nodes):
    assert on_nodes("cat ~/seen") == "admin /home/admin /home/admin team True\n"
    assert on_nodes("tail -n 1 ~/.bashrc") == "# {{ text }} ${stays}\n"
    assert on_nodes("cd /opt/team && cat by-sudo by-python runs") == "run\n"
    digest = hashlib.sha256(TOKEN["DEPLOY_TOKEN"].encode()).hexdigest()
    assert on_nodes("cat /opt/team/token-digest").split()[0] == digest


def test_env_reaches_shells_jobs_and_ranks_and_a_child_overrides_it(lab, on_nodes):
    assert on_nodes("printenv ODD LAYER") == f"{ODD}\nchild\n"
    assert on_nodes("printenv PATH").startswith("/opt/heir:/opt/team/bin:/usr/")
    assert on_nodes("env -i bash -l -c 'printenv ODD'") == f"{ODD}\n"
    assert lab.run("cluster", "exec", "heirs", "--", "printenv", "ODD").stdout.count(ODD) == 2
    assert on_nodes("mpirun -np 2 --map-by node --hostfile hostfile printenv ODD") == f"{ODD}\n" * 2


@pytest.mark.parametrize("way", ["launcher: mpirun", "container: {image: 'trainer:1'}"])
def test_an_experiment_gets_env_under_its_own_variables(lab, on_nodes, way):
    lab.run("cluster", "push", "heirs", standins.HERE / "docker")
    lab.run("cluster", "exec", "heirs", "--", "sudo mv docker /usr/local/bin/")
    job = lab.write("job.yaml", f"cluster: heirs\n{way}\ncommand: printenv ODD LAYER\nvariables: {{LAYER: mine}}")
    output = lab.run("run", job).stdout
    assert (output.count(ODD), output.count("] mine")) == (2, 2)


@pytest.mark.parametrize("suite", ["fabric", "mpi"])
def test_benchmarks_run_without_efa_on_an_image_that_asks_for_it(lab, on_nodes, suite):
    result = lab.json("bench", "run", suite, "--cluster", "heirs", "--size", "1K", "--repeats", "1")
    assert result["value"] > 0


@pytest.mark.parametrize("mitogen", ["true", "false"])
def test_a_failure_names_the_script_and_the_line(lab, baked, mitogen):
    lab.write("recipes/fails.sh", ". /opt/team/lib.sh\necho so far\nbroken\necho too far\n")
    lab.recipe("fails", "base: {recipe: scripted}\nscripts: [{file: ./fails.sh, user: login}]")
    said = lab.run("build", "fails", code=1, env={"BAKERY_MITOGEN": mitogen}).stderr
    assert "The script fails.sh failed at line 2 of /opt/team/lib.sh, with exit code 1." in said
    assert "called from fails.sh:3" in said and "so far" in said and "too far" not in said


def test_a_script_for_packer_installs_through_sudo_which_logs_no_secret(lab):
    text = """
        sudo apt-get install -y tree
        sudo printenv DEBIAN_FRONTEND
        sudo true "header: $DEPLOY_TOKEN"
        sudo journalctl --sync
        echo "logged in $(sudo grep -rl 'heade[r]:' /var/log | wc -l) files"
        """
    lab.write("recipes/packers.sh", text)
    keys = "secrets: [DEPLOY_TOKEN]\nscripts: [{file: ./packers.sh, user: login}]"
    lab.recipe("packers", f"os: debian13\n{keys}", shell="! grep -r DEBIAN_FRONTEND /etc/sudoers.d")
    assert "logged in 0 files" in lab.run("build", "packers", env=TOKEN).stderr


def test_conda_and_env_work_where_bash_reads_no_file_of_the_system(lab):
    """As on Amazon Linux, after the user's ~/.bashrc has been replaced."""
    lab.write("recipes/roles/bare/tasks/main.yml", "- file: {path: /etc/bash.bashrc, state: absent}")
    script = {"user": "login", "run": 'conda activate base\necho "in $CONDA_PREFIX with $GREETING"'}
    keys = (
        f"before: [./roles/bare]\ncomponents: {{conda: {{}}}}\nenv: {{GREETING: a b}}\nscripts: [{json.dumps(script)}]"
    )
    lab.recipe("snake", f"os: debian13\n{keys}")
    assert "in /opt/conda with a b" in lab.run("build", "snake").stderr
    checks = {check["name"]: check["status"] for check in lab.json("show", "snake")["checks"]}
    assert checks["env reaches a command over SSH"] == checks["env reaches a login shell"] == "passed"


def test_the_boot_test_fails_if_a_later_step_cuts_env_off(lab):
    lab.recipe("cut", "os: debian13\nenv: {GREETING: hello}\nscripts: [{run: ': >/etc/bash.bashrc'}]")
    said = lab.run("build", "cut", code=1).stderr
    assert "env reaches a command over SSH" in said and "GREETING is not set." in said
