"""The survey of a container image. Its files are read from a mount, and only its loader is run."""

import json
import os
import platform
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from pydantic import TypeAdapter

from bakery.containers import podman
from bakery.core import interrupts, process
from bakery.core.errors import BakeryError
from bakery.core.files import Json
from bakery.inspection.survey import gathering, site
from bakery.inspection.survey.model import Survey
from bakery.inspection.survey.site import Answer, Call, CannotRun
from bakery.inspection.survey.tree import Tree

_ARCHITECTURES = {"amd64": "x86_64", "arm64": "aarch64"}
_RUNS_AT_ONCE = 4
# `podman run` ends so if it could not start the program.
_NOT_STARTED = (125, 126)


@dataclass(frozen=True)
class _Image(Tree):
    """A site."""

    id: str
    architecture: str

    def run(self, calls: Sequence[Call]) -> list[Answer]:
        with interrupts.side_by_side(_RUNS_AT_ONCE) as start:
            runs = [start(partial(self._run, call)) for call in calls]
            return [run.result() for run in runs]

    def _run(self, call: Call) -> Answer:
        name = f"bakery-survey-{secrets.token_hex(6)}"
        options = [
            *(f"--name={name}", "--rm", "--pull=never", f"--timeout={site.RUN_SECONDS}", "--log-driver=none"),
            *("--network=none", "--read-only", "--cap-drop=all", "--security-opt=no-new-privileges"),
            *("--security-opt=label=disable", "--http-proxy=false", "--image-volume=ignore", "--no-healthcheck"),
            *("--systemd=false", "--ulimit=core=0", *podman.limits(), f"--entrypoint={call.argv[0]}"),
            *(f"--env={variable}={value}" for variable, value in call.variables.items()),
            # Otherwise NVIDIA's hook, where it is installed, would bring in this machine's driver.
            "--env=NVIDIA_VISIBLE_DEVICES=void",
        ]
        try:
            done = podman.run("run", *options, self.id, *call.argv[1:], check=False, timeout=4 * site.RUN_SECONDS)
        except BaseException:
            self._remove(name)
            raise
        if done.returncode:
            # Ctrl-C reaches Podman too, which may then leave what it has just created.
            self._remove(name)
        if "exec format error" in done.stderr.lower() and self.architecture != platform.machine():
            raise CannotRun(f"Nothing was loaded, since this machine cannot run programs for {self.architecture}.")
        if done.returncode in _NOT_STARTED or done.stderr.startswith("Error: "):
            words = process.last_line(done.stderr).removeprefix("Error: ").rstrip(".")
            raise CannotRun(f"Nothing was loaded, since Podman cannot start the container: {words}.")
        return Answer(done.returncode, done.stdout + done.stderr)

    def _remove(self, name: str) -> None:
        with interrupts.shielded():
            podman.run("rm", "--force", "--ignore", "--time=0", name, check=False)


def of_container(image_id: str) -> Survey:
    """The facts about an image in Podman's store."""
    podman.require()
    if os.geteuid() == 0:
        return as_root(image_id)
    # Without root, Podman mounts images only in its own user namespace.
    done = podman.run("unshare", *process.python(str(__package__), image_id), check=False)
    if done.returncode:
        remedy = "Correct what Podman names. Where it cannot run containers as this user, run bakery as root."
        raise BakeryError(f"Cannot look into the image {image_id}.", remedy, process.tail(done.stderr, 5))
    return TypeAdapter(Survey).validate_json(done.stdout)


def as_root(image_id: str) -> Survey:
    """The same, for root or for a process in Podman's user namespace."""
    [image] = json.loads(podman.run("image", "inspect", image_id).stdout)
    architecture = _ARCHITECTURES.get(image["Architecture"], image["Architecture"])
    with _mounted(image["Id"]) as root:
        place = _Image(root, image["Id"], architecture)
        return gathering.gather(place, Survey(image_id), architecture, _environment(place, image.get("Config") or {}))


@contextmanager
def _mounted(image_id: str) -> Iterator[str]:
    """Podman counts mounts, so that ending ours leaves another program's in place."""
    root = ""
    with interrupts.interruptible():
        try:
            with interrupts.shielded():
                root = podman.run("image", "mount", image_id).stdout.strip()
            yield root
        finally:
            if root:
                with interrupts.shielded():
                    podman.run("image", "unmount", image_id, check=False)


def _environment(place: _Image, config: Json) -> Mapping[str, str]:
    """The variables that the image's first process gets. The runtime adds the home folder of its user."""
    user = (config.get("User") or "0").partition(":")[0]
    accounts = [line.split(":") for line in site.texts(place, ["/etc/passwd"]).get("/etc/passwd", "").splitlines()]
    homes = [fields[5] for fields in accounts if len(fields) == 7 and user in (fields[0], fields[2])]
    variables = {"HOME": homes[0] if homes else "/"}
    for assignment in config.get("Env") or []:
        name, _, value = assignment.partition("=")
        variables[name] = value
    return variables
