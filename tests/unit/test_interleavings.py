"""Seeded runs of many commands at once, which must never give a wrong `stable` or remove what is used.

The real commands run on the fake account and take turns between any two of their calls, so others come between a
gate's start and its finish, and between a prune's look, mark and removal. Some are killed. An outsider, who
heeds no mark, names images in parameters. `promise_model` judges each change as it lands. Only the nodes, their
figures and the clock are made up.
"""

import json
import random
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from bakery.core import times
from bakery.core.errors import BakeryError, NoCapacity
from bakery.recipe.load import load
from bakery.registry import channels, claims, gates, promotion, protection, prune, publish, resolve, spread
from bakery.registry.recency import Recency
from bakery.registry.record import Record
from bakery.registry.retention import Policy
from bakery.release import examination, gate_run, qualify
from bakery.release.judge import Judgement
from tests.scripted import instance, reservations
from tests.unit import interleaving
from tests.unit.fake_registry import HOME, WEST, version
from tests.unit.promise_model import Model

FLOORS = (26, 40)
MOST_AT_ONCE = 4
OUTSIDE = "/team/"
TURNS = (1, 1, 2, 3, 5, 10, 30, 1000)  # calls
WEIGHTS = {
    "bake": 12,
    "qualify": 24,
    "promote": 9,
    "force": 8,
    "rollback": 8,
    "pin": 4,
    "unpin": 5,
    "publish": 5,
    "launch": 6,
    "prune": 9,
}
EXPECTED = {"stable by qualify", "stable by rollback", "yielded", "original removed", "used from outside"}
WEIGHTS_DURING_A_PRUNE = WEIGHTS | {"launch": 40, "pin": 8, "publish": 10, "prune": 4}


def number_of(name):
    return int(name.rpartition(".")[2])


class World:
    """The account, the commands under way, and the model that watches them."""

    def __init__(self, registry, recipes, seed):
        self.registry = registry
        self.recipes = recipes  # by floor
        self.random = random.Random(seed)
        self.model = Model(FLOORS)
        self.record = Record(registry.cloud)
        self.now = datetime(2030, 1, 1, tzinfo=UTC)
        self.floor = FLOORS[0]
        self.baked = 0
        self.running = []
        self.intents = {}  # by command
        self.findings = {}  # by command: whether its gate passed
        self.ledger = {"channels": {}, "pinned": {}, "condemned": {}}
        self.launched = []  # the instances of launches that have ended well, as (AMI id, command)
        self.written_late = set()  # AMI ids
        self.stalled = set()  # commands that seldom get a turn
        self.cut_short_at = None  # the moment of a kill that may have left a parameter behind the ledger
        self.outside_writes = 0
        self._answer = registry.answer

    # What a run does

    def run(self, commands):
        while commands or self.running:
            if commands and len(self.running) < MOST_AT_ONCE and (not self.running or self.random.random() < 0.4):
                self._change_the_surroundings()
                self._start()
                commands -= 1
            elif self.random.random() < 0.01:
                self._kill(self.random.choice(self.running))
            else:
                chances = [0.03 if command in self.stalled else 1 for command in self.running]
                [command] = self.random.choices(self.running, chances)
                self._advance(command, self.random.choice(TURNS))
            if not self.running:
                self._check_at_rest()

    def _change_the_surroundings(self):
        self.now += timedelta(seconds=1)
        if self.random.random() < 0.08:
            self.floor = self.random.choice(FLOORS)
        if self.launched and self.random.random() < 0.1:
            ami_id, command = self.launched.pop(0)
            self.model.instances[ami_id].remove(command)
        if self.model.outside_uses and self.random.random() < 0.2:
            name = next(iter(self.model.outside_uses))
            del self.model.outside_uses[name]
            del self.registry.parameters[HOME][name]
        if not self.running and self.random.random() < 0.3:  # long enough for all marks and claims to lapse
            self.now += timedelta(minutes=20)
            self.model.marked = set()
            self.model.note()

    def _start(self):
        is_pruning = any(self.intents[command].kind == "prune" for command in self.running)
        weights = WEIGHTS_DURING_A_PRUNE if is_pruning else WEIGHTS
        [kind] = self.random.choices(list(weights), list(weights.values())) if self.model.existing else ["bake"]
        number = self._bake() if kind == "bake" else self._choose(kind)
        image = resolve.resolve(self.registry.cloud, f"web:{version(number)}")
        command = interleaving.Command(lambda: getattr(self, kind)(image))
        self.intents[command] = self.model.intent(kind, self.floor, number)
        self.running.append(command)
        self._advance(command, self.random.choice(TURNS))

    def _bake(self):
        self.baked += 1
        self.registry.add(self.baked)
        self.model.existing.add(self.baked)
        self.model.note()
        return self.baked

    def _choose(self, kind):
        """Any image, but mostly one over which commands can clash."""
        model = self.model
        existing = sorted(model.existing)
        favourites = {
            "qualify": [*existing[-2:], *existing[-1:], *model.stack[-3:-1]],
            "unpin": sorted(model.pinned),
            "launch": sorted(model.marked & model.existing or model.existing - {*model.stack[-2:], *existing[-2:]}),
            "publish": [*existing, *existing[-3:], *model.stack[-3:]],
        }
        likely = [number for number in favourites.get(kind, existing) if number in model.existing]
        return self.random.choice(likely if likely and self.random.random() < 0.85 else existing)

    def _advance(self, command, calls):
        command.advance(calls)
        if not command.is_done:
            return
        self.running.remove(command)
        intent = self.intents[command]
        if self.cut_short_at is not None and intent.began > self.cut_short_at and intent.has_moved_stable:
            self.cut_short_at = None

    def _kill(self, command):
        intent = self.intents[command]
        if intent.kind in ("qualify", "promote", "force", "rollback", "publish"):
            self.cut_short_at = len(self.model.moments)
        command.kill()
        self.running.remove(command)

    # The commands

    def bake(self, image):
        channels.move(self.record, image, "latest", "build")

    def qualify(self, image):
        again = self.random.random() < 0.6
        promote = self.random.random() < 0.8
        if qualify.qualify(
            self.registry.cloud, image.ami_id, qualify.Request(if_needed=not again), promote=promote
        ).yielded:
            self.model.seen["yielded"] += 1

    def promote(self, image):
        promotion.promote(self.record, image, "stable")

    def force(self, image):
        promotion.promote(self.record, image, "stable", "outage", force=True)

    def rollback(self, image):
        promotion.rollback(self.record, "web", "stable")

    def pin(self, image):
        protection.protect(self.record, image)

    def unpin(self, image):
        protection.unprotect(self.record, image)

    def publish(self, image):
        publish.publish(self.record, image, [WEST], [])

    def prune(self, image):
        prune.prune(self.record, "web", Policy(keep=self.random.choice((1, 2))), act=True)

    def launch(self, image):
        copies = [raw for raw in self.registry.amis[WEST].values() if raw["Name"] == image.name]
        cloud = self.registry.cloud
        if copies:
            cloud = cloud.in_region(WEST)
            image = resolve.resolve(cloud, image.name)
        self._launch(cloud, image)
        self.launched.append((image.ami_id, interleaving.current()))

    def _launch(self, cloud, image):
        """As `cluster up` does it: under a claim, and with a clean-up if that is refused at the end."""
        command = interleaving.current()
        try:
            with claims.using(cloud, image):
                self._hold_up(command)
                assert image.ami_id in self.registry.amis[cloud.region], "a launch was let at an image that is gone"
                self.model.instances[image.ami_id].add(command)
        except (BakeryError, interleaving.Killed):
            self.model.instances[image.ami_id].discard(command)
            raise

    def _hold_up(self, command):
        """End the command's turn just before a call on which a race turns, and often for long."""
        if self.random.random() < 0.5:
            self.stalled.add(command)
        command.pause()
        self.stalled.discard(command)
        command.before_a_call()

    # The outsider

    def before_a_reading(self):
        """An outsider may name a marked image now, when only the reading that follows can save it."""
        marked = [raw for raw in self.registry.amis[HOME].values() if number_of(raw["Name"]) in self.model.marked]
        if marked and self.random.random() < 0.2:
            self.outside_writes += 1
            name = f"{OUTSIDE}{self.outside_writes}"
            ami_id = self.random.choice(marked)["ImageId"]
            self.registry.parameters[HOME][name] = ami_id
            self.model.outside_uses[name] = ami_id
            self.model.seen["used from outside"] += 1
        self.model.reading_begins(self.intents[interleaving.current()])

    # What is made up

    def recipe_at_hand(self, name):
        return self.recipes[self.intents[interleaving.current()].gate]

    @contextmanager
    def own_cluster(self, cloud, image, options, place, **_):
        if self.random.random() < 0.05:
            raise NoCapacity(f"There was no capacity at try {len(self.intents)}.")
        self._launch(cloud, image)
        try:
            yield None
        finally:
            self.model.instances[image.ami_id].remove(interleaving.current())

    def examine(self, *_, **__):
        command = interleaving.current()
        command.pause()
        self.findings[command] = self.random.random() < 0.65
        status = "passed" if self.findings[command] else "failed"
        return examination.Findings(Judgement(status, [f"Run {len(self.findings)} {status}."]))

    def answer(self, operation, region, arguments):
        """Give the command's turn away if it is over, and tell the model what then lands."""
        if operation == "GetCallerIdentity":  # asked under a lock that all threads share
            return self._answer(operation, region, arguments)
        command = interleaving.current()
        if command and operation in ("DeregisterImage", "PutParameter", "CopyImage") and not command.is_killed:
            self._hold_up(command)
        elif command:
            command.before_a_call()
        if operation == "DescribeInstances":
            alive = [ami_id for ami_id in self.registry.amis[region] if self.model.instances[ami_id]]
            return reservations(*(instance("i-1") | {"ImageId": ami_id} for ami_id in alive))
        if operation == "DeregisterImage" and arguments["ImageId"] in self.registry.amis[region]:
            self._see_removal(command, region, arguments["ImageId"])
        if operation == "GetObject" and command:
            self.model.record_is_read(self.intents[command])
        reply = self._answer(operation, region, arguments)
        if operation == "PutObject" and arguments["Key"].endswith("/ledger.json"):
            self._see_ledger(self.intents[command], json.loads(arguments["Body"]))
        if operation == "PutObject" and arguments["Key"].endswith("/verdicts.json") and command in self.findings:
            intent = self.intents[command]
            self.model.verdicts.append((intent.version, intent.gate, self.findings[command]))
        if operation == "PutParameter":
            self._see_parameter(region, arguments["Value"])
        if operation in ("PutObject", "DeregisterImage"):
            self.model.note()
        return reply

    # What the model is told

    def _see_removal(self, command, region, ami_id):
        number = number_of(self.registry.amis[region][ami_id]["Name"])
        named = [value for name, value in self.registry.parameters[region].items() if not name.startswith(OUTSIDE)]
        is_named = ami_id in named and ami_id not in self.written_late
        self.model.ami_goes(self.intents[command], number, ami_id, region == HOME, is_named)

    def _see_parameter(self, region, value):
        """SSM has no conditional write, so one that was held up can name a marked image until it is read back."""
        raw = self.registry.amis[region].get(value)
        if raw and number_of(raw["Name"]) in self.model.marked:
            self.written_late.add(value)

    def _see_ledger(self, intent, new):
        model = self.model
        old = self.ledger
        self.ledger = new
        before = old["channels"].get("stable", [])
        moves = new["channels"].get("stable", [])
        assert moves[: len(before)] == before, "a move was lost"
        for move in moves[len(before) :]:
            model.stable_moves(intent, number_of(move["version"]), move["forced"])
        if latest := new["channels"].get("latest"):
            model.latest = number_of(latest[-1]["version"])
        if intent.kind == "pin":
            model.pinned.add(intent.version)
        if intent.kind == "unpin":
            model.pinned.discard(intent.version)
        assert {model.latest, *model.pinned} - {None} <= model.existing, "an image was taken after it had gone"
        renewed = {number_of(name) for name, since in new["condemned"].items() if old["condemned"].get(name) != since}
        model.marks_change(intent, map(number_of, new["condemned"]), renewed)

    def _check_at_rest(self):
        registry = self.registry
        assert set(registry.names(WEST)) <= set(registry.names(HOME)), "a copy is left without its original"
        if not self.model.stack or self.cut_short_at is not None:
            return
        name = f"web-{version(self.model.stack[-1])}"
        for region in (HOME, WEST):
            if name in registry.names(region):
                launched = registry.amis[region].get(registry.pointer("stable", region), {})
                assert launched.get("Name") == name, f"launchers in {region} read another stable"


@pytest.fixture
def run_world(project, registry, monkeypatch):
    def run(seed, commands):
        recipes = {}
        for floor in FLOORS:
            project.recipe("web", f"os: debian13\ngate: {{instance_type: p4d.24xlarge, floor: {floor}}}")
            recipes[floor] = load("web")
        world = World(registry, recipes, seed)
        monkeypatch.setattr(registry, "answer", world.answer)
        monkeypatch.setattr(times, "now", lambda: world.now)
        monkeypatch.setattr(random, "uniform", lambda least, most: most)  # the pause after a lost race
        # Other regions are written on the command's own thread, so that those calls take turns too.
        monkeypatch.setattr(spread, "ThreadPoolExecutor", lambda _: nullcontext(SimpleNamespace(map=map)))
        monkeypatch.setattr(gates, "recipe_at_hand", world.recipe_at_hand)
        monkeypatch.setattr(gate_run.benchmark, "own_cluster", world.own_cluster)
        monkeypatch.setattr(gate_run.stored, "for_gate", lambda *_: None)
        monkeypatch.setattr(examination, "examine", world.examine)
        reading = Recency.reading

        def watched_reading(recency):
            world.before_a_reading()
            return reading(recency)

        monkeypatch.setattr(Recency, "reading", watched_reading)
        world.run(commands)
        return world.model.seen

    return run


@pytest.mark.parametrize("seed", range(6))
def test_no_interleaving_gives_a_wrong_stable_or_removes_what_is_used(run_world, seed):
    seen = run_world(seed, commands=150)
    assert seen.keys() >= EXPECTED


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 140))
def test_nor_does_any_of_many_longer_ones(run_world, seed):
    seen = run_world(seed, commands=300)
    assert seen.keys() >= EXPECTED
