"""What a user does with the saved state. The released program and today's go through the same steps, in order."""

import json
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tests.released import compare
from tests.released.user import HERE

ANSWERS = HERE / "data/answers.jsonl"


@dataclass(frozen=True)
class Step:
    """A command of bakery's, which gets --json, or `python NAME` for a function of python_calls.py.

    In a command, {N} is the Nth version of the recipe `base`. `free` names the keys whose values may rightly differ
    from the released program's, such as times, new ids and sentences. The keys within such a value must stay.
    """

    name: str
    command: str
    free: str = ""
    exit_code: int = 0
    lists_may_grow: bool = False

    def __str__(self):
        return self.name


CLUSTER_TIMES = "age_seconds seconds_left expires"
NEW_IMAGE = "version name ami_id fingerprint created reason seconds"
NEW_LAUNCH = "UserData Tags KeyName GroupName"
NEW_RESULT = "id when log"
CLOUD_VARIABLES = "AWS_ENDPOINT_URL AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY BAKERY_SSH_PORT"

READING = [
    Step("images", "images"),
    Step("resolve a channel", "resolve base:beta"),
    Step("resolve in all regions", "resolve base:stable --format regions"),
    Step("show stable", "show base:stable"),
    Step("show the pinned image", "show base:{2}"),
    Step("show the failed image", "show base:{3}"),
    Step("show a child", "show tools"),
    Step("show a grandchild", "show docker"),
    Step("show a log", "show base --log"),
    Step("history", "history base"),
    Step("diff two versions", "diff base:beta base:stable"),
    Step("diff two recipes", "diff base docker", free="recipe"),
    Step("sbom", "sbom docker", lists_may_grow=True),
    Step("report", "report"),
    Step("reuse a verdict", "qualify tools --if-needed"),
    Step("list what prune would take", "prune base --keep 1"),
    Step("sweep spares the stopped cluster", "sweep"),
    Step("recipes", "recipes", free="path description", lists_may_grow=True),
    Step("merge a recipe", "recipes gpu"),
    Step("check", "check --all", free="message fix source", lists_may_grow=True),
    Step("lock", "lock --all"),
    Step("plan", "plan tools", free="action ami_id base_ami_id fingerprint reason provisional seconds cost"),
    Step("render", "render base --out rendered"),
    Step("list clusters", "cluster ls", free=f"{CLUSTER_TIMES} owner"),
    Step("describe the launched cluster", "cluster config train"),
    Step("describe the adopted cluster", "cluster config lab --format deeppool"),
    Step(
        "preview a launch",
        "cluster up new --image base:stable --nodes 2 --dry-run",
        free=NEW_LAUNCH,
        lists_may_grow=True,
    ),
    Step("preview an experiment", "run job.yaml --cluster lab --dry-run"),
    Step("parse a log", "bench parse recipes/files/all_reduce.log"),
    Step("list the workflows' jobs", "ci matrix"),
    Step("start a project", "init new --source git+https://example.com/bakery@main", lists_may_grow=True),
    Step("resolve from Python", "python resolve"),
    Step("find the cluster from Python", "python get_cluster"),
    Step("pass every launch option from Python", "python launch_without_image", free="message remedy args"),
    Step("an unknown recipe is bad input", "plan absent", exit_code=2),
]

CHANGING = [
    Step("a failed verdict still bars stable", "promote base:{3} stable", exit_code=1),
    Step("roll back", "rollback base stable --reason 'A bad night'"),
    Step("a passed verdict still admits to stable", "promote base:{4} stable"),
    Step("history after moves", "history base stable", free="when id"),
    Step("pin", "pin base:{3}"),
    Step("unpin", "unpin base:{2}"),
    Step("publishing again copies nothing", "publish base:stable"),
    Step("prune", "prune base --keep 1 --yes"),
    Step("a gate without GPUs is untested", "qualify base", free="when reasons", exit_code=3),
    Step("start the cloud", "local up", free="pid endpoint"),
    Step("print the cloud's variables", "local env", free=CLOUD_VARIABLES),
    Step("stop the cloud", "local down"),
    Step("the cloud is stopped", "local status"),
    Step("delete the cloud", "local reset --yes"),
]

BOOTING = [
    Step("doctor", "doctor", free="status detail fix", lists_may_grow=True),
    Step("start the stopped cluster", "cluster start train --yes", free=CLUSTER_TIMES),
    Step("run on it", "cluster exec train -- 'echo $RANK $WORLD_SIZE $MASTER_ADDR $GROUP; cat /opt/greeting'"),
    Step("log in to the adopted hosts", "cluster ssh lab --on 1 -- echo 42"),
    Step("detach a job", "cluster exec train --detach -- echo done", free="job"),
    Step("follow the job", "cluster logs train --follow"),
    Step("push", "cluster push train src"),
    Step("pull", "cluster pull train 'src/*.txt' pulled"),
    Step("extend", "cluster extend train 1h", free=CLUSTER_TIMES),
    Step("use it from Python", "python use_cluster", free="port"),
    Step("run an experiment", "run job.yaml", free="started ended seconds archive"),
    Step("run a benchmark", "bench run nccl --cluster train", free=NEW_RESULT),
    Step("qualify the old image", "qualify base --cluster train", free=f"{NEW_RESULT} result reasons"),
    Step("forget the adopted hosts", "cluster down lab --yes"),
    Step(
        "adopt them again",
        "cluster adopt lab --hosts hosts.txt --user admin --key ../login.key",
        free=f"{CLUSTER_TIMES} owner",
    ),
    Step("stop the cluster", "cluster stop train --yes", free=CLUSTER_TIMES),
    Step("end the cluster", "cluster down train --yes"),
    Step("bake the old recipe", "build base --force", free=NEW_IMAGE),
    Step("reuse it from Python", "python build", free=f"{NEW_IMAGE} tags"),
    Step(
        "diff the old image and the new",
        "diff base:stable base",
        free="to base kernel components recipe system conda pip",
    ),
    Step("run a night", "ci nightly base", free=NEW_IMAGE),
]

ALL = READING + CHANGING + BOOTING


@dataclass(frozen=True)
class Answer:
    """How a step ended. `printed` is its JSON, or None if it printed nothing."""

    exit_code: int
    printed: object
    errors: str = ""


def take(user, steps):
    """The answer to each step, by its name. A step that goes wrong does not stop the others."""
    names = {image["data"]["Name"] for image in user.resources("image")}
    versions = sorted(name.removeprefix("base-") for name in names if name.startswith("base-"))
    commands = [_command_line(step, versions) for step in steps]
    folder = Path(tempfile.mkdtemp(dir=user.top))
    done = user.run("python", "-P", "-X", "utf8", HERE / "quick_start.py", folder, *commands)
    assert done.returncode == 0, done.stderr
    return {step.name: _read_answer(user, folder / str(number)) for number, step in enumerate(steps)}


def _command_line(step, versions):
    if step.command.startswith("python "):
        return step.command
    return f"bakery --json {step.command.format(None, *versions)}"


def _read_answer(user, output):
    exit_code = int(output.with_suffix(".code").read_text())
    errors = output.with_suffix(".err").read_text()
    text = output.with_suffix(".out").read_text()
    for placeholder, value in user.placeholders.items():
        text = text.replace(value, placeholder)
    try:
        return Answer(exit_code, json.loads(text or "null"), errors)
    except json.JSONDecodeError:
        return Answer(exit_code, text, errors)


@cache
def released_answers():
    """What the released program printed in each step, by the step's name."""
    return dict(map(json.loads, ANSWERS.read_text().splitlines()))


def require_as_released(step, answer):
    assert answer.exit_code == step.exit_code, answer.errors
    assert "This is a bug" not in answer.errors
    released = released_answers()[step.name]
    # A command that printed nothing as it failed may come to print something.
    if released is not None:
        losses = compare.losses(released, answer.printed, step.free.split(), step.lists_may_grow)
        assert not losses, "\n".join(losses)
