"""Mixes of two images, really baked, from a checkout that has moved on since."""

import json
import shutil
import subprocess
import textwrap

import pytest

from tests.cloud import local_cloud
from tests.project import tags_of
from tests.released.test_released_instances import released_program

__all__ = ["released_program"]

pytestmark = pytest.mark.slow

SECRET = "planted-Secret-1234"
TASKS = """
- name: Write the settings
  ansible.builtin.shell: echo "{{ mtu }} {{ hub_token | length }}" > /etc/tuning
"""
CHECKS = """
checks:
  - name: the MTU is one that the script knows
    run: test "$mtu" -le "$(cat /etc/largest-mtu)"
"""
START = """
import json
from bakery import api
from bakery.bake import mixes
from bakery.core import settings
from bakery.registry import resolve
cloud = api.connect(settings.load())
mixer = mixes.between(cloud, resolve.resolve(cloud, "{good}"), resolve.resolve(cloud, "{bad}"))
"""


def build(project, mtu, blob, **more):
    recipe = {
        "os": "debian13",
        "tags": {"team": "vision"},
        "files": {"./blob": "/opt/blob"},
        "scripts": ["./limit.sh"],
        "roles": ["./roles/tuning"],
        "vars": {"mtu": mtu, "hub_token": SECRET},
    }
    project.write("recipes/web.yaml", json.dumps(recipe | more))
    project.write("recipes/limit.sh", f"echo {mtu} > /etc/largest-mtu")
    (project.dir / "recipes/blob").write_bytes(blob)
    git = ["git", "-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Change it"]):
        subprocess.run([*git, *words], cwd=project.dir, check=True)
    return project.build("web")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with local_cloud(tmp_path_factory.mktemp("mixes")) as project:
        project.write("recipes/roles/tuning/tasks/main.yml", TASKS)
        project.write("recipes/roles/tuning/checks/main.yml", CHECKS)
        project.good = build(project, 1500, b"\0old")
        needs_the_new_blob = {"name": "verify", "run": "grep -q new /opt/blob"}
        project.bad = build(project, 9000, b"\0new", scripts=["./limit.sh", needs_the_new_blob])
        shutil.rmtree(project.dir / "recipes")
        yield project


def run_script(project, script, run_id="mixing"):
    start = START.format(good=project.good["name"], bad=project.bad["name"])
    env = {"HUB_TOKEN": SECRET, "WANDB_MODE": "offline", "BAKERY_RUN_ID": run_id}
    return project.python(start + textwrap.dedent(script), env=env)


def with_mixer(project, script):
    """Run a script in a process of its own, and give the JSON that it prints."""
    done = run_script(project, script)
    assert done.returncode == 0, done.stderr
    assert SECRET not in done.stdout + done.stderr
    return json.loads(done.stdout)


def stored_keys(project):
    s3 = project.client("s3")
    [bucket] = s3.list_buckets()["Buckets"]
    return {each["Key"] for each in s3.list_objects_v2(Bucket=bucket["Name"])["Contents"]}


def test_a_mix_is_baked_kept_out_of_the_registry_found_again_and_removed(project, released_program):
    keys = stored_keys(project)
    bake = """
        trial = mixer.bake(["script limit.sh"], "b1")
        checks = [check.name for check in trial.checks.runnable]
        print(json.dumps(trial.image.summary() | {"reused": trial.reused, "checks": checks}))
    """
    trial = with_mixer(project, bake)
    assert not trial["reused"]
    assert "the MTU is one that the script knows" in trial["checks"]
    swap = """
        import bakery
        with bakery.Cluster.launch(image="web", nodes=1, instance_type="c6i.large") as cluster:
            cluster.swap(mixes.trial_images(cloud, "b1")[0])
            [outcome] = cluster.exec("cat /etc/largest-mtu /etc/tuning; tail -c 3 /opt/blob")
        print(json.dumps(outcome.stdout.split()))
    """
    assert with_mixer(project, swap) == ["9000", "1500", "19", "old"]

    [raw] = project.client().describe_images(ImageIds=[trial["ami_id"]])["Images"]
    assert "team" not in tags_of(raw)
    project.run("resolve", trial["ami_id"], code=1)
    assert project.json("resolve", "web")["ami_id"] == project.bad["ami_id"]
    assert len(project.json("images")) == 2
    assert stored_keys(project) - keys <= {"recipes/web/claims.json"}  # the cluster's, on the bad image
    assert project.wandb_runs() == []
    assert project.json("sweep", "--yes") == []

    def released(*arguments):
        env = project.env | project.variables() | {"BAKERY_LOCAL": "0"}
        return subprocess.run([released_program, "--json", *arguments], cwd=project.dir, env=env, capture_output=True)

    assert released("resolve", trial["ami_id"]).returncode == 1
    assert {row["ami_id"] for row in json.loads(released("images").stdout)} == {
        image["ami_id"] for image in (project.good, project.bad)
    }
    assert json.loads(released("sweep", "--yes").stdout) == []
    assert with_mixer(project, bake) == trial | {"reused": True}

    assert with_mixer(project, 'mixes.remove(cloud, "b1"); print(mixes.trial_images(cloud, "b1"))') == []
    assert project.leftovers() == []


@pytest.mark.parametrize(("change", "stage"), [("script verify", "bake"), ("variable mtu", "boot test")])
def test_a_mix_that_fails_says_where_and_leaves_nothing(project, change, stage):
    keys = stored_keys(project)
    script = f"""
        try:
            mixer.bake(["{change}"], "b2")
        except mixes.MixFailed as failure:
            print(json.dumps(failure.stage))
    """
    assert with_mixer(project, script) == stage
    assert project.leftovers() == []
    assert stored_keys(project) == keys
    assert project.wandb_runs() == []


def test_a_sweep_removes_what_a_killed_bake_left(project):
    script = """
        import os, signal
        from bakery.bake.ami import boot_test

        boot_test.run = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
        mixer.bake([], "b4")
    """
    assert run_script(project, script, run_id="killed").returncode == -9
    assert any(name.startswith("bakery.trial.") for name in project.leftovers())
    project.run("sweep", "--run", "killed", "--yes")
    assert project.leftovers() == []


def test_a_builder_that_is_lost_is_not_blamed_on_the_mix(project):
    script = """
        import threading, time
        from bakery.core.errors import BakeryError

        def end_the_builder_during_ansible():
            logs = cloud.settings.home / "local/logs"
            earlier = set(logs.glob("*"))
            while not any("prepare" in log.read_text() for log in set(logs.glob("*")) - earlier):
                time.sleep(0.1)
            running = cloud.ec2.describe_instances(Filters=[{"Name": "instance-state-name", "Values": ["running"]}])
            cloud.ec2.terminate_instances(InstanceIds=[running["Reservations"][0]["Instances"][0]["InstanceId"]])

        threading.Thread(target=end_the_builder_during_ansible, daemon=True).start()
        try:
            mixer.bake([], "b3")
        except BakeryError as failure:
            print(json.dumps(type(failure).__name__))
    """
    assert with_mixer(project, script) == "BakeryError"
    assert project.leftovers() == []
