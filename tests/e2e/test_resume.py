"""`build --resume` on real builders. Each test bakes, so all are slow."""

import json
import re
import signal

import pytest

from tests.project import tags_of, until

pytestmark = pytest.mark.slow

SECRET = {"HUB": "planted_secret_value_123"}


def role(cloud, name, *tasks, **parts):
    for part, content in {"tasks": list(tasks), **parts}.items():
        cloud.write(f"recipes/roles/{name}/{part}/main.yml", json.dumps(content))


def log(words, **more):
    return {"name": f"Log {words}", "shell": f"echo {words} >>/opt/log", **more}


def fail(cloud, *arguments, env=None):
    error = cloud.run("build", *arguments, code=1, env=env).stderr
    assert "with --resume goes on" in error, error
    return error


def on_image(cloud, image, command):
    return cloud.run("shell", image["name"], "--", command).stdout.split()


@pytest.fixture(autouse=True)
def nothing_is_left(cloud):
    yield
    left = cloud.leftovers()
    for run in {tags_of(instance)["bakery:run"] for instance in cloud.instances(["running"])}:
        cloud.run("sweep", "--run", run, "--yes")
    assert left == []
    assert list(cloud.state.glob("leases/*")) == []


def test_a_bake_goes_on_until_it_succeeds_and_its_image_is_set_aside(cloud):
    recipe = """
        os: debian13
        secrets: [HUB]
        files: {./motd: /opt/motd}
        scripts: [{run: echo one >>/opt/log}, {run: %s}]
        roles: [./roles/early, ./roles/late]
        """
    cloud.write("recipes/motd", "hello")
    cloud.recipe("web", recipe % "exit 3")
    token = {"command": "echo {{ bakery_secrets.HUB }}", "register": "token"}
    early = [log("early", notify="note"), {"set_fact": {"fact": "fact"}}, token]
    role(cloud, "early", *early, defaults={"default": "default"}, handlers=[log("handler", name="note")])
    role(cloud, "late", {"fail": {}})
    assert "no kept builder of web" in cloud.run("build", "web", "--resume", code=2, env=SECRET).stderr
    fail(cloud, "web", "--keep-builder", env=SECRET)
    [builder] = cloud.instances(["running"])

    cloud.recipe("web", recipe % "echo two >>/opt/log")
    assert "needs HUB" in cloud.run("build", "web", "--resume", code=2).stderr
    assert "since its launch: disk" in cloud.run("build", "web", "--resume", "--set=builder.disk_gib=99", code=2).stderr
    assert "from the script run-2" in fail(cloud, "web", "--resume", env=SECRET)
    kept = b"".join(path.read_bytes() for path in cloud.state.glob("leases/**/*") if path.is_file())
    assert SECRET["HUB"].encode() not in kept

    role(cloud, "late", {"coppy": {}})
    assert "coppy" in cloud.run("build", "web", "--resume", code=2, env=SECRET).stderr
    assert [each["InstanceId"] for each in cloud.instances(["running"])] == [builder["InstanceId"]]

    role(cloud, "late", log("{{ default }}-{{ fact }}-{{ ansible_facts.os_family }}"))
    image = cloud.build("web", "--resume", "--channel", "dev", env=SECRET)
    assert image["resumed"] is True and "from the role late" in image["reason"]
    steps = ["one", "two", "early", "default-fact-Debian", "handler"]
    assert on_image(cloud, image, "cat /opt/log /opt/motd") == [*steps, "hello"]
    assert json.loads("".join(on_image(cloud, image, "cat /etc/bakery/manifest.json")))["resumed"] is True
    [listed] = cloud.json("images", "web")
    assert listed["resumed"] is True and listed["channels"] == ["dev"]
    [ami] = cloud.client().describe_images(ImageIds=[image["ami_id"]])["Images"]
    assert ami["BlockDeviceMappings"][0]["Ebs"]["Encrypted"] is True
    [step] = cloud.json("plan", "web", env=SECRET)
    assert step["action"] == "bake"
    assert step["fingerprint"] not in (tags_of(ami)["bakery:fingerprint"], cloud.json("show", "web:dev")["fingerprint"])


def test_a_failed_boot_test_goes_on_on_its_instance_with_new_files(cloud):
    cloud.recipe("tested", "os: debian13\nbuilder: {spot: true}\nfiles: {./word: /opt/word}\nroles: [./roles/checked]")
    role(cloud, "checked", log("checked"), checks={"checks": [{"name": "right", "run": "grep right /opt/word"}]})
    cloud.write("recipes/word", "wrong")
    fail(cloud, "tested", "--keep-builder")
    cloud.write("recipes/word", "still wrong")
    assert "failed 1 of" in fail(cloud, "tested", "--resume")
    assert len(until(lambda: cloud.instances(["running"]))) == 1
    cloud.write("recipes/word", "right")
    done = cloud.python("import bakery; print(bakery.build('tested', resume=True)[-1].resumed)")
    assert done.stdout == "True\n", done.stderr


def test_a_child_of_a_resumed_parent_is_resumed_too_and_can_go_on_itself(cloud):
    cloud.recipe("parent", shell="false")
    cloud.recipe("child", "base: {recipe: parent}", shell="false")
    fail(cloud, "child", "--keep-builder")
    cloud.recipe("parent", shell="true")
    assert "Script of child' failed" in fail(cloud, "child", "--resume")
    cloud.recipe("child", "base: {recipe: parent}", shell="true")
    parent, child = cloud.json("build", "child", "--resume")
    assert (parent["reused"], parent["resumed"], child["resumed"]) == (True, True, True)
    assert [row["channels"] for name in ("parent", "child") for row in cloud.json("images", name)] == [[], []]
    assert [step["action"] for step in cloud.json("plan", "child")] == ["bake", "bake"]


def test_a_second_resume_is_refused_and_an_interrupt_ends_the_builder(cloud):
    cloud.recipe("slow", shell="false")
    fail(cloud, "slow", "--keep-builder")
    assert "Only --resume uses it" in cloud.run("build", "slow", code=1).stderr
    cloud.recipe("slow", shell="sleep 600")
    build = cloud.start("build", "slow", "--resume", env={"BAKERY_MITOGEN": "false"})
    next(line for line in build.stderr if "slow: Script of slow" in line)
    assert "Another command is resuming slow" in cloud.run("build", "slow", "--resume", code=1).stderr
    build.send_signal(signal.SIGINT)
    cloud.finish(build, code=130)


@pytest.mark.parametrize("words", ["no kept builder", "has been ended", "reached its deadline"])
def test_a_builder_that_has_ended_is_not_replaced_by_a_new_one(cloud, words):
    cloud.recipe("gone", shell="false")
    error = fail(cloud, "gone", "--keep-builder")
    [builder] = cloud.instances(["running"])
    if words == "no kept builder":
        assert f"--run {tags_of(builder)['bakery:run']} " in fail(cloud, "gone", "--resume")
        cloud.run(*re.search(r"`bakery (sweep .*?)`", error)[1].split())
    elif words == "has been ended":
        cloud.client().terminate_instances(InstanceIds=[builder["InstanceId"]])
    else:
        [note] = cloud.state.glob("leases/*/builder.json")
        note.write_text(note.read_text().replace(tags_of(builder)["bakery:expires"], "2020-01-01T00:00:00Z"))
    launched = len(cloud.instances())
    assert words in cloud.run("build", "gone", "--resume", code=2).stderr
    assert len(cloud.instances()) == launched
