"""Stored documents of the first release, of a newer one, and damaged."""

import subprocess
import sys

import pytest

from bakery.core.errors import BakeryError
from bakery.registry import copies, results, verdicts
from bakery.registry.copies import CopyFile
from bakery.registry.document import Document
from bakery.registry.ledger import Ledger
from bakery.registry.manifest import Manifest
from bakery.registry.record import Record
from bakery.registry.results import Result
from bakery.registry.verdicts import Verdict
from tests.unit import documents
from tests.unit.fake_registry import BUCKET, WEST, version

FOLDER = f"images/web/{version(1)}"
LEDGER = "recipes/web/ledger.json"
NEW = {"from_a_newer_release": {"deep": [1, None]}}
# The keys of these maps are names, which a newer release has no say in.
BY_NAME = ("components", "inputs", "roles", "ci", "conda", "pip", "observed", "archives", "efa_devices")
BY_NAME += ("channels", "pinned", "condemned", "copies")

PARENT = {
    key: documents.manifest()[key] for key in ("recipe", "version", "ami_id", "resolved_recipe", "base", "inputs")
}
MANIFEST = documents.manifest(
    git={"commit": "c" * 40, "dirty": False},
    lock={"archives": {"hello": {"source": "file:hello.tar.gz", "sha256": documents.SHA256}}},
    parents=[PARENT | {"lock": {}}],
)
LEDGER_DOCUMENT = documents.ledger(
    channels={"edge": [documents.move()]}, pinned={version(1): {"who": "ada", "reason": ""}}
)
FIRST_RELEASE = [
    pytest.param(Manifest, MANIFEST, id="manifest"),
    pytest.param(Ledger, LEDGER_DOCUMENT, id="ledger"),
    pytest.param(Verdict, documents.verdict(), id="verdict"),
    pytest.param(Verdict, documents.verdict("untested", value=None, unit=None, result=None), id="untested verdict"),
    pytest.param(Result, documents.result(), id="result"),
    pytest.param(Result, documents.result(points=[{"size": None, "bandwidth": 1.5}], repeats=[{}]), id="iperf3 result"),
    pytest.param(Result, documents.result(None, image=None, ami_id=None, region=None, zone=None), id="adopted result"),
    pytest.param(CopyFile, {"copies": {version(1): {WEST: "ami-c"}}, "spent": []}, id="copies"),
]


def newer(data, key=""):
    """The document with an unknown key in each of its objects."""
    if isinstance(data, list):
        return [newer(item) for item in data]
    if not isinstance(data, dict) or key == "copies":
        return data
    inner = {name: newer(value, name) for name, value in data.items()}
    return inner if key in BY_NAME else inner | NEW


def models(base=Document):
    for model in base.__subclasses__():
        if model.__module__.startswith("bakery.registry"):
            yield model
        yield from models(model)


@pytest.fixture
def record(registry):
    return Record(registry.cloud)


@pytest.mark.parametrize(("model", "document"), FIRST_RELEASE)
def test_a_document_of_the_first_release_is_written_back_as_it_was(model, document):
    assert model.parse(document, "it").plain() == document


@pytest.mark.parametrize(("model", "document"), FIRST_RELEASE)
def test_unknown_keys_are_kept_at_every_level(model, document):
    assert model.parse(newer(document), "it").plain() == newer(document)


def test_every_field_has_a_description():
    fields = {f"{model.__name__}.{name}": field for model in models() for name, field in model.model_fields.items()}
    assert "Timings.roles" in fields
    assert [name for name, field in fields.items() if not field.description] == []


def test_show_gives_a_newer_manifest_verdict_and_pin_whole(registry):
    registry.add(1)
    manifest = newer(MANIFEST)
    registry.store(f"{FOLDER}/manifest.json", manifest)
    registry.store(f"{FOLDER}/verdicts.json", {"verdicts": [documents.verdict() | NEW]})
    registry.store(LEDGER, newer(LEDGER_DOCUMENT))
    added = {"pinned": {"who": "ada", "reason": ""} | NEW, "verdicts": [documents.verdict() | NEW]}
    state = {"schema": 1, "available": True, "channels": [], "scan": None}
    assert registry.json("show", f"web:{version(1)}") == state | manifest | added


def test_the_history_shows_the_unknown_keys_of_a_move(registry):
    registry.store(LEDGER, newer(LEDGER_DOCUMENT))
    assert registry.json("history", "web") == [{"channel": "edge"} | documents.move() | NEW]


@pytest.mark.parametrize(
    "command",
    [("promote", "canary"), ("pin", "--reason", "again"), ("publish", "--to-region", WEST)],
    ids=lambda command: command[0],
)
def test_a_rewritten_ledger_keeps_its_unknown_keys(registry, command):
    ami_id = registry.add(1)
    registry.store(LEDGER, newer(LEDGER_DOCUMENT))
    registry.run(command[0], ami_id, *command[1:])
    rewritten = registry.stored(LEDGER)
    assert rewritten != newer(LEDGER_DOCUMENT)
    assert rewritten.items() >= NEW.items()
    assert rewritten["channels"]["edge"] == [documents.move() | NEW]
    assert rewritten["pinned"][version(1)].items() >= NEW.items()


def test_a_new_ledger_has_only_the_keys_that_the_first_release_can_read(registry):
    registry.run("promote", registry.add(1), "edge")
    stored = registry.stored(LEDGER)
    assert stored.keys() == documents.ledger().keys()
    assert stored["channels"]["edge"][0].keys() == documents.move().keys()


def test_adding_a_verdict_keeps_the_unknown_keys_of_the_file(registry, record):
    registry.store(f"{FOLDER}/verdicts.json", newer({"verdicts": [documents.verdict()]}))
    verdicts.add(record, "web", version(1), Verdict(**documents.verdict("failed")))
    expected = {"verdicts": [newer(documents.verdict()), documents.verdict("failed")]} | NEW
    assert registry.stored(f"{FOLDER}/verdicts.json") == expected


def test_a_verdict_is_added_once_if_its_write_is_repeated(record):
    for _ in range(2):
        verdicts.add(record, "web", version(1), Verdict(**documents.verdict()))
    assert len(verdicts.read(record, "web", version(1))) == 1


def test_noting_a_copy_keeps_the_unknown_keys_of_the_file(registry, record):
    registry.store("recipes/web/copies.json", {"copies": {}, "spent": []} | NEW)
    copies.update(record, "web", lambda known: known.with_copy(version(1), WEST, "ami-c"))
    assert registry.stored("recipes/web/copies.json") == {"copies": {version(1): {WEST: "ami-c"}}, "spent": []} | NEW


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ({"timings": {"roles": {}}}, "timings.total is missing"),
        ({"packages": []}, "packages is wrong"),
        ({"created": "yesterday"}, "created is wrong"),
    ],
)
def test_a_damaged_manifest_is_named_with_its_key_and_a_remedy(registry, damage, words):
    error = registry.run("show", registry.add(1, manifest=damage), code=1).err
    assert f"s3://{BUCKET}/{FOLDER}/manifest.json is damaged: {words}" in error
    assert "`bakery build web --force`" in error


@pytest.mark.parametrize("body", [b"", b'{"schema": 1, "channels"', b"[]", b"\xff\xfe\xfd", b'{"schema": 1}'])
def test_a_damaged_ledger_is_named_and_left_as_it_is(registry, body):
    registry.scripted.objects[LEDGER] = body
    assert f"{LEDGER} is damaged" in registry.run("promote", registry.add(1), "edge", code=1).err
    assert registry.scripted.objects[LEDGER] == body


def test_a_ledger_with_a_rollback_to_nowhere_is_damaged(registry):
    registry.store(LEDGER, documents.ledger(channels={"edge": [documents.move(action="rollback")]}))
    assert "edge is rolled back to 20260101.1, where it never was" in registry.run("history", "web", code=1).err


@pytest.mark.parametrize("value", ["fast", -1, float("nan")])
def test_a_result_with_an_impossible_figure_is_damaged(registry, record, value):
    registry.store(f"{FOLDER}/results/1.json", documents.result() | {"value": value})
    with pytest.raises(BakeryError, match=r"results/1\.json is damaged: value is wrong"):
        results.read(record, "web", version(1))


def test_a_document_of_a_newer_format_is_not_read(registry):
    registry.scripted.objects[LEDGER] = b'{"schema": 2}'
    assert "Upgrade bakery" in registry.run("history", "web", code=1).err


def test_resolving_and_listing_load_no_model_of_a_document():
    modules = "bakery.api, bakery.export.launchers, bakery.registry.listing, bakery.registry.storage_cost"
    program = f"import sys, {modules}; print('bakery.registry.document' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
