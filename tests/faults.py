"""What the fault matrix shares: its faults, their injection at a stage, and what must hold after any of them."""

import itertools
import signal
from contextlib import contextmanager
from dataclasses import dataclass

from tests.project import Project
from tests.proxy import LOSE_REPLY, Proxy

SIGNALS = {"ctrl-c": signal.SIGINT, "sigterm": signal.SIGTERM, "sigkill": signal.SIGKILL}
# The exit codes that each fault may give. A call that cannot be repeated fails after a lost reply.
EXITS = {
    "ctrl-c": [130],
    "sigterm": [130],
    "sigkill": [-signal.SIGKILL],
    "throttling": [0],
    "http-500": [0],
    "expired": [1],
    "lost-reply": [0, 1],
}
# After these a command cannot clean up.
NEED_A_SWEEP = ("sigkill", "expired")
BUCKET = "bakery-123456789012-us-east-1"
_RUN = "faulty"
_COUNTER = itertools.count(1)


@dataclass(frozen=True)
class Stage:
    """The call at which a fault strikes: the `number`th of an action that has `words` in its path or body."""

    action: str
    number: int = 1
    words: str = ""

    def __str__(self):
        return self.action if self.number == 1 else f"{self.action}-{self.number}"

    def fits(self, call):
        return call.action == self.action and (self.words in call.path or self.words.encode() in call.body)


def new_name():
    """A name for a recipe or a cluster that no other case has."""
    return f"case{next(_COUNTER)}"


def _answer(call, fault):
    if fault == "throttling":
        return call.error(
            {"ec2": "RequestLimitExceeded", "s3": "SlowDown"}.get(call.service, "ThrottlingException"), 503
        )
    if fault == "http-500":
        return call.error("InternalError", 500)
    if fault == "expired":
        return call.error("ExpiredToken")
    return LOSE_REPLY


def run(site, arguments, stage, fault):
    """Run a command into a fault, and give how it ended."""
    started, injected = [], []

    def inject(call):
        if injected:  # credentials stay expired
            return _answer(call, fault) if fault == "expired" else None
        if not stage.fits(call) or sum(map(stage.fits, proxy.calls)) < stage.number:
            return None
        injected.append(call)
        if fault in SIGNALS:
            started[0].send_signal(SIGNALS[fault])
            return None
        return _answer(call, fault)

    with Proxy(site, inject) as proxy:
        started.append(site.start(*arguments, env=proxy.env | {"BAKERY_RUN_ID": _RUN}))
        done = site.finish(started[0], code=None)
    print(done.stderr)
    assert injected, f"the command never reached {stage}"
    return done


def sweep_if_needed(site, fault):
    if fault in NEED_A_SWEEP:
        site.run("sweep", "--run", _RUN, "--yes")


def require_fitting_end(done, fault, exits=EXITS):
    assert done.returncode in exits[fault]
    assert fault != "expired" or "expired" in done.stderr.lower()


def require_good_channels(site):
    for region in ("us-east-1", "us-west-2"):
        ready = [{"Name": "tag:bakery:state", "Values": ["ready"]}, {"Name": "state", "Values": ["available"]}]
        good = {image["ImageId"] for image in site.client(region=region).describe_images(Filters=ready)["Images"]}
        pages = (
            site.client("ssm", region).get_paginator("get_parameters_by_path").paginate(Path="/bakery", Recursive=True)
        )
        assert {parameter["Value"] for page in pages for parameter in page["Parameters"]} <= good


@dataclass(frozen=True)
class UsersCluster:
    """A cluster that a command swaps but does not own. Its first disks have the file `mine`."""

    site: Project
    name: str

    def listed(self):
        [row] = [row for row in self.site.json("cluster", "ls") if row["name"] == self.name]
        return row

    def require_whole(self, ami_id, has_its_files):
        """It runs this image, its nodes can log in to each other, and no disk of a swap is left."""
        row = self.listed()
        assert (row["state"], row["ami_id"], row["kept_image"]) == ("running", ami_id, None)
        nodes = self.site.json("cluster", "exec", self.name, "--", "ssh -o BatchMode=yes $MASTER_ADDR true && ls")
        files = ["hostfile", "mine"] if has_its_files else ["hostfile"]
        assert [node["stdout"].split() for node in nodes] == [files] * len(row["nodes"])
        assert len(self.site.client().describe_volumes()["Volumes"]) == len(nodes)


@contextmanager
def users_cluster(site, name, image, nodes):
    """A running cluster. Whatever befell it, `down` must leave nothing."""
    site.run("cluster", "up", name, "--image", image, "--nodes", nodes)
    try:
        site.run("cluster", "exec", name, "--", "touch mine")
        yield UsersCluster(site, name)
    finally:
        site.run("cluster", "down", name, "--yes")
    assert site.leftovers() == []
