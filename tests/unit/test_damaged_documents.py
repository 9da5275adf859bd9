"""One damaged document gives an error in words, whichever command meets it, and hides no other from the report."""

import copy
import json
from contextlib import suppress
from pathlib import Path

import pytest

from bakery.checks import stored
from bakery.checks.model import Check, CheckFile
from bakery.cli import main
from bakery.core import files
from bakery.core.errors import BakeryError
from bakery.registry.claims import ClaimFile
from bakery.registry.copies import CopyFile
from bakery.registry.ledger import Ledger
from bakery.registry.manifest import Manifest
from bakery.registry.record import Record
from bakery.registry.results import Result
from bakery.registry.verdicts import VerdictFile
from bakery.registry.witness import Witness
from tests.unit import damage, documents, test_qualify
from tests.unit.fake_registry import EUROPE, WEST, version

nodes = test_qualify.nodes

FIRST, SECOND, THIRD = (f"web:{version(number)}" for number in (1, 2, 3))
FOLDER = f"images/web/{version(2)}"
KEYS = {
    "manifest": f"{FOLDER}/manifest.json",
    "result": f"{FOLDER}/results/",
    "verdicts": f"{FOLDER}/verdicts.json",
    "checks": f"{FOLDER}/checks.json",
    "ledger": "recipes/web/ledger.json",
    "claims": "recipes/web/claims.json",
    "witness": "witnesses/web.json",
    "copies": "recipes/web/copies",
}
MODELS = {
    "manifest": Manifest,
    "result": Result,
    "verdicts": VerdictFile,
    "checks": stored._StoredChecks,
    "ledger": Ledger,
    "claims": ClaimFile,
    "witness": Witness,
    "copies": CopyFile,
}
ON_ALL_RECIPES = [["report"], ["images"]]
COMMANDS = [
    *ON_ALL_RECIPES,
    ["show", SECOND],
    ["show", SECOND, "--json"],
    ["resolve", SECOND],
    ["history", "web"],
    ["diff", FIRST, SECOND],
    ["sbom", SECOND],
    ["pin", SECOND],
    ["unpin", FIRST],
    ["promote", SECOND, "edge"],
    ["rollback", "web", "stable"],
    ["qualify", SECOND, "--if-needed", "--promote"],
    ["qualify", SECOND],
    ["qualify", THIRD, "--promote"],
    ["publish", SECOND, "--to-region", EUROPE],
    ["prune", "web", "--keep", "1", "--yes"],
]
LOCK = {
    "base": {"request": "debian13", "owner": "136693071363", "name": "debian-13-amd64"},
    "archives": {"hello": {"source": "file:hello.tar.gz", "sha256": documents.SHA256}},
    "environments": {
        "envs/e": {
            "request": "1" * 16,
            "conda": ["linux-64/nccl-2.26.2-h0_0.conda#" + "0" * 64],
            "pip": ["torch==2.9.0"],
        }
    },
}


class Account:
    """A recipe with all kinds of document, beside the recipe `other`."""

    def __init__(self, registry):
        self.registry = registry
        registry.add(3)
        registry.add(1, "other")
        parent = {key: documents.manifest()[key] for key in ("recipe", "version", "ami_id", "resolved_recipe", "base")}
        more = {"lock": LOCK, "parents": [parent | {"inputs": {}, "lock": LOCK}]}
        more["components"] = {"nccl": {"version": "2.26.5"}, "conda": {"envs": {"e": {"pip": ["torch"]}}}}
        registry.store(KEYS["manifest"], registry.stored(KEYS["manifest"]) | more)
        uploads = (CheckFile("checks/data", 0o644, b"data"),)
        stored.store(Record(registry.cloud), "web", version(2), [Check("r", "c", "true", (), 1, uploads)])
        for image in (FIRST, SECOND):
            registry.run("qualify", image, "--promote")
        registry.run("pin", FIRST)
        registry.run("publish", SECOND, "--to-region", WEST)
        self._sound = copy.deepcopy(self._state())

    def _state(self):
        return [self.registry.scripted.objects, self.registry.amis, self.registry.parameters]

    def key(self, kind):
        [key] = [key for key in self._sound[0] if key.startswith(KEYS[kind]) and key.endswith(".json")]
        return key

    def body(self, kind):
        return self._sound[0][self.key(kind)]

    def subtle_damage(self, kind):
        """The wrong values that the document's model lets through. All that it refuses ends alike."""
        for name, body in damage.in_one_value(self.body(kind)):
            with suppress(BakeryError):
                MODELS[kind].parse(files.load_versioned(body, kind), kind)
                yield name, body

    def damage(self, kind, body):
        """Return to the sound account, but for this document."""
        for current, sound in zip(self._state(), copy.deepcopy(self._sound), strict=True):
            current.clear()
            current.update(sound)
        self.registry.scripted.objects[self.key(kind)] = body
        if kind == "manifest":  # without them, the gate works the checks out from the manifest
            del self.registry.scripted.objects[self.key("checks")]

    def faults(self, kind, damaged):
        """What goes wrong if each command meets each of these forms of a document."""
        found = []
        for name, body in damaged:
            for command in COMMANDS:
                self.damage(kind, body)
                code = main.run(command)
                said = self.registry.capsys.readouterr().err
                if "Unexpected" in said or (command in ON_ALL_RECIPES and code):
                    found.append(f"{kind}, {name}: {' '.join(command)}: {said}")
        return found


@pytest.fixture
def account(registry, request, monkeypatch):
    for_gate = stored.for_gate
    request.getfixturevalue("nodes")
    account = Account(registry)
    monkeypatch.setattr(stored, "for_gate", for_gate)
    return account


def test_every_command_works_on_the_sound_account(account):
    for command in COMMANDS:
        account.damage("ledger", account.body("ledger"))
        account.registry.run(*command)


@pytest.mark.parametrize("kind", KEYS)
def test_no_command_is_surprised_by_a_damaged_file(account, kind):
    assert account.faults(kind, damage.whole(account.body(kind)).items()) == []


@pytest.mark.parametrize(
    ("kind", "sound", "wrong", "command"),
    [
        ("manifest", b'"total": 85.0', b'"total": NaN', ["show", SECOND]),
        ("manifest", b'"name": "apt"', b'"name": ""', ["sbom", SECOND]),
        ("manifest", b'"base": {}', b'"base": {"ami": []}', ["qualify", SECOND]),
        ("manifest", b'"arch": "x86_64"', b'"arch": "x86"', ["qualify", SECOND]),
        ("result", b'"size": 1073741824', b'"size": -1', ["qualify", THIRD]),
        ("ledger", b'"version": "20260101.2"', b'"version": "2x"', ["qualify", THIRD, "--promote"]),
        ("checks", b'"folder": 0', b'"folder": 1', ["qualify", SECOND]),
        ("checks", b'"ZGF0YQ=="', b'"ZGF0Y"', ["qualify", SECOND]),
    ],
)
def test_an_impossible_value_of_the_right_type_is_damage_too(account, kind, sound, wrong, command):
    account.damage(kind, account.body(kind).replace(sound, wrong))
    assert " is damaged: " in account.registry.run(*command, code=1).err


@pytest.mark.slow
@pytest.mark.parametrize("kind", KEYS)
def test_no_command_is_surprised_by_any_wrong_value(account, kind):
    faults = account.faults(kind, account.subtle_damage(kind))
    assert not faults, "".join(faults)


@pytest.mark.parametrize("kind", ["manifest", "result", "verdicts", "ledger"])
def test_the_report_names_a_damaged_document_and_shows_the_rest(account, caplog, kind):
    account.damage(kind, account.body(kind)[:50])
    account.registry.run("report")
    html = Path("report.html").read_text()
    assert '<h2 id="other">' in html
    assert f"{version(1)}: 60 GB/s" in html
    assert f"{account.key(kind)} is damaged" in html
    assert f"{account.key(kind)} is damaged" in caplog.text


def test_the_report_passes_over_a_backup_that_somebody_left_in_the_bucket(account):
    account.registry.scripted.objects["images/web/backup/manifest.json"] = account.body("manifest")
    account.registry.run("report")
    assert "backup" not in Path("report.html").read_text()


def test_the_report_shows_no_pass_from_verdicts_that_it_cannot_read(account):
    account.damage("verdicts", b"[]")
    account.registry.run("report")
    html = Path("report.html").read_text()
    assert html.count('<td class="prose"><span class="passed">') == 1
    assert html.count(">unreadable<") == 1


def test_no_command_is_surprised_by_a_damaged_lock(project, registry):
    project.recipe("r", "os: debian13\ncomponents: {conda: {envs: {e: {pip: [torch]}}}}")
    body = json.dumps({"schema": 1, "recipes": {"r": LOCK}}).encode()
    for name, damaged in [*damage.whole(body).items(), *damage.in_one_value(body)]:
        Path("bakery.lock").write_bytes(damaged)
        main.run(["check", "r"])
        assert "Unexpected" not in registry.capsys.readouterr().err, name


@pytest.mark.parametrize(
    "body",
    [
        b'region = "us-',
        b"region = 5",
        b"[region]",
        b"ssh_cidrs = [[1]]",
        b"local = 1979-05-27",
        b"home = 1",
        b'owner = "\xe9"',
        b'home = "~nobody-here/x"',
        b'home = "\\u0000"',
        b"bake_timeout = inf",
        b"[[local]]",
        b"ssh_port = nan",
    ],
)
def test_damaged_settings_are_named_as_bad_input(project, registry, monkeypatch, body):
    monkeypatch.delenv("BAKERY_HOME")
    Path("bakery.toml").write_bytes(body)
    assert "bakery.toml" in registry.run("images", code=2).err
