"""Nodes, bakes and a command for `bakery bisect`, of which a test decides how each image fares."""

from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import timedelta
from types import SimpleNamespace

import pytest

from bakery.aws import prices
from bakery.bake import mixes
from bakery.bench import user_command
from bakery.checks.stored import GateChecks
from bakery.cluster import health, launch, launch_plan
from bakery.cluster.cluster import NoSuchCluster
from bakery.core import times
from bakery.registry import claims
from bakery.registry.images import Image
from bakery.release.bisect import nodes
from bakery.remote.fleet import Outcome
from tests.scripted import ami
from tests.unit.fake_registry import HOME, version

CHANGES = ["a", "b", "c", "d"]


@dataclass
class Lab:
    """An image is known by its version's number, and a trial image by the names of its changes, such as "ab"."""

    registry: object
    first_bad: int = 4
    failing: tuple[str, ...] = ("c",)
    changes: list[str] = field(default_factory=lambda: CHANGES)
    # Each of these is called with an image, and may raise. `on_run` may give an exit code.
    on_launch: object = None
    on_swap: object = None
    on_bake: object = None
    on_run: object = None
    findings: object = None  # gives the findings of rank 0
    clusters: list = field(default_factory=list)
    runs: list = field(default_factory=list)
    trial_images: set = field(default_factory=set)
    mixed: int = 0  # the version whose changes the last bake had

    @property
    def running(self):
        return [cluster for cluster in self.clusters if not cluster.is_down]

    def bisect(self, *options, good=1, bad=6, code=0):
        ends = f"web:{version(good)}", f"web:{version(bad)}"
        done = self.registry.run("bisect", *ends, "--yes", *options, code=code)
        assert not self.running and not self.trial_images
        return done

    def is_bad(self, image):
        if isinstance(image, int):
            return image >= self.first_bad
        return self.mixed >= self.first_bad and any(set(names) <= set(image) for names in self.failing)

    def plan(self, cloud, spec, image):
        ec2_types = {spec.groups[0]: {"InstanceType": spec.groups[0].instance_type or "p5.48xlarge"}}
        return SimpleNamespace(spec=spec, image=image, ec2_types=ec2_types, preview=list)

    def launch(self, plan, fleet):
        _call(self.on_launch, _key(plan.image))
        self.clusters.append(_Cluster(self, plan.spec, _key(plan.image)))
        return self.clusters[-1]

    def find(self, settings, connect, name):
        for cluster in self.running:
            if cluster.spec.name == name:
                return cluster
        raise NoSuchCluster(name)

    def run(self, cluster, command, timeout, env, on_line):
        assert not cluster.is_used, "a trial must get a new disk"
        assert cluster.time_left > timedelta(seconds=timeout)
        cluster.is_used = True
        code = _call(self.on_run, cluster.image)
        self.runs.append(cluster.image)
        on_line(None, command.line, False)
        return Outcome("rank 0", int(self.is_bad(cluster.image)) if code is None else code, command.line)

    def probe(self, cluster):
        return [health.NodeReport(0, cluster.found.ids[0], tuple(_call(self.findings, cluster.image) or ()), ())]


class _Cluster:
    def __init__(self, lab, spec, image):
        self.lab = lab
        self.spec = spec
        self.image = image
        self.nodes = list(range(spec.size))
        self.is_down = False
        self.is_used = False
        expires = times.iso(times.now() + times.parse_duration(spec.ttl))
        ids = [f"i-{len(lab.clusters)}{rank}" for rank in self.nodes]
        self.found = SimpleNamespace(ids=ids, expires=expires, ready=True, is_timed=True, is_overdue=False)

    @property
    def time_left(self):
        return times.parse_instant(self.found.expires) - times.now()

    def swap(self, image):
        _call(self.lab.on_swap, _key(image))
        self.image = _key(image)
        self.is_used = False

    def extend(self, by):
        self.found.expires = times.iso(times.parse_instant(self.found.expires) + times.parse_duration(by))

    def cost(self):
        return 10.0

    def down(self):
        self.is_down = True


class _Mixer(mixes.Mixer):
    def __init__(self, lab, bad):
        self.lab = lab
        self.bad = bad

    @property
    def changes(self):
        return [mixes.Change(name, "old", "new") for name in self.lab.changes]

    def obstacle(self, names):
        return None

    def warnings(self):
        return []

    def estimate(self):
        return mixes.Estimate(1800, 1.0)

    def bake(self, names, bisection):
        key = "".join(names)
        _call(self.lab.on_bake, key)
        self.lab.mixed = _key(self.bad)
        self.lab.trial_images.add((bisection, key))
        raw = self.lab.registry.amis[HOME][f"ami-{key}"] = ami(f"ami-{key}", f"trial-{key}", state="trial")
        image = Image("web", raw["Name"], raw["Name"], raw["ImageId"], HOME, "", "admin", raw)
        return mixes.Trial(image, GateChecks([], []), 1800, 1.0, reused=False)


def _key(image):
    if image.version.startswith("trial-"):
        return image.version.removeprefix("trial-")
    return int(image.version.partition(".")[2])


def _call(hook, image):
    return hook(image) if hook else None


@pytest.fixture
def lab(registry, monkeypatch):
    """Six versions of `web`, on nodes that cost 60 dollars an hour each."""
    fake = Lab(registry)
    for number in range(1, 7):
        registry.add(number, Architecture="x86_64")

    def remove(cloud, bisection):
        fake.trial_images = {image for image in fake.trial_images if image[0] != bisection}

    def cluster(cloud, launched, fleet):
        return launched

    cluster.find = fake.find
    monkeypatch.setattr(claims, "holding", lambda *_: nullcontext())  # they would take half of each test's time
    monkeypatch.setattr(nodes, "Cluster", cluster)
    monkeypatch.setattr(launch_plan, "make", fake.plan)
    monkeypatch.setattr(launch, "launch", fake.launch)
    monkeypatch.setattr(user_command, "run", fake.run)
    monkeypatch.setattr(health, "probe", fake.probe)
    monkeypatch.setattr(mixes, "between", lambda cloud, good, bad: _Mixer(fake, bad))
    monkeypatch.setattr(mixes, "remove", remove)
    monkeypatch.setattr(prices, "of_instances", lambda cloud, types, seconds, spot: len(types) * seconds / 60)
    return fake
