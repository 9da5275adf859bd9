"""A newer bakery may add keys to any stored document. Today's passes over them, and keeps them when it rewrites one."""

import json
from dataclasses import replace

import pytest

from tests.released import state, steps
from tests.released.user import User

pytestmark = state.ONLY_ON_X86_64

NEW_KEY = "from_a_newer_bakery"
NEW_VALUE = {"anything": [1]}


def within(parent, *places):
    return [parent, *(f"{parent}/{place}" for place in places)]


# Where each kind of document has keys of bakery's choosing. `*` is every item of a list, or of a map of names.
PINS = ("base", "archives/*", "environments/*")
RECIPE = ("base", "builder", "gate", "components/*")
LAYER = ("base", *within("lock", *PINS), *within("resolved_recipe", *RECIPE))
PACKAGES = within("packages", "system/*", "conda/*/*", "pip/*/*")
PLACES = {
    "manifest.json": [
        *("timings", "client", "builder", "components/*", "checks/*"),
        *PACKAGES,
        *LAYER,
        *within("parents/*", *LAYER),
    ],
    "verdicts.json": within("verdicts/*", "gate"),
    "ledger.json": ["channels/*/*", "pinned/*"],
    "result": ["points/*", "repeats/*"],
    "lock": within("recipes/*", *PINS),
    "resource": ["private"],
    "flat": [],
}
STEP_NAMES = {
    "images",
    "show stable",
    "show a grandchild",
    "history",
    "diff two versions",
    "sbom",
    "report",
    "reuse a verdict",
    "check",
    "lock",
    "plan",
    "list clusters",
    "a failed verdict still bars stable",
    "roll back",
    "a passed verdict still admits to stable",
    "pin",
    "a gate without GPUs is untested",
}
STEPS = [step for step in steps.ALL if step.name in STEP_NAMES]
# Once the recipe is deleted, `qualify` takes the gate from the manifest.
WITHOUT_RECIPE = steps.Step("qualify without the recipe", "qualify base", exit_code=3)
NEW_PIN = steps.Step("lock a new recipe", "lock other")


def maps_at(node, place):
    """The maps that a place such as `channels/*/*` names in a document."""
    nodes = [node]
    for key in place.split("/"):
        if key == "*":
            nodes = [child for parent in nodes for child in children_of(parent)]
        else:
            nodes = [parent[key] for parent in nodes if parent.get(key) is not None]
    return nodes


def children_of(parent):
    return parent if isinstance(parent, list) else list(parent.values())


def add_new_keys(path, kind):
    document = json.loads(path.read_text())
    maps = [found for place in PLACES[kind] for found in maps_at(document, place)]
    for found in (document, *maps):
        found[NEW_KEY] = NEW_VALUE
    path.write_text(json.dumps(document, indent=2) + "\n")


def bucket_files(user):
    """The file that holds each object of the bucket, by the object's key."""
    return {entry["data"]["Key"]: user.state / "local/objects" / entry["id"] for entry in user.resources("object")}


def documents(user):
    """Every stored document, with its kind."""
    for key, path in bucket_files(user).items():
        name = key.rpartition("/")[2]
        if name in PLACES:
            yield path, name
        elif name.endswith(".json"):
            yield path, "result" if "/results/" in key else "flat"
    yield user.project / "bakery.lock", "lock"
    yield user.state / "local/bases.lock", "lock"
    yield user.state / "local/cloud.json", "flat"
    yield user.state / "adopted/lab/cluster.json", "flat"
    for path in user.state.glob("local/state/*/*.json"):
        yield path, "resource"


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    with state.laid_out(User(tmp_path_factory.mktemp("newer"))) as created:
        for path, kind in list(documents(created)):
            add_new_keys(path, kind)
        yield created


@pytest.fixture(scope="module")
def answers(user):
    taken = steps.take(user, STEPS)
    (user.project / "recipes/gpu.yaml").rename(user.project / "recipes/other.yaml")
    (user.project / "recipes/base.yaml").unlink()
    return taken | steps.take(user, [WITHOUT_RECIPE, NEW_PIN])


@pytest.mark.parametrize("step", STEPS, ids=str)
def test_the_answers_stay_the_same(answers, step):
    steps.require_as_released(replace(step, lists_may_grow=True), answers[step.name])


def test_a_gate_with_a_new_key_runs_from_the_manifest(answers):
    answer = answers[WITHOUT_RECIPE.name]
    assert answer.exit_code == WITHOUT_RECIPE.exit_code, answer.errors
    assert answer.printed["gate"]["floor"] == 26


@pytest.mark.usefixtures("answers")
def test_a_rewritten_ledger_keeps_them(user):
    ledger = json.loads(bucket_files(user)["recipes/base/ledger.json"].read_text())
    *old_moves, rollback, promotion = ledger["channels"]["stable"]
    old_pin, new_pin = ledger["pinned"].values()
    assert [rollback["action"], promotion["action"]] == ["rollback", "promote"]
    assert NEW_KEY not in new_pin
    for kept in (ledger, old_pin, *old_moves):
        assert kept[NEW_KEY] == NEW_VALUE


@pytest.mark.usefixtures("answers")
def test_rewritten_verdicts_keep_them(user):
    stable = steps.released_answers()["show stable"]
    document = json.loads(bucket_files(user)[f"images/base/{stable['version']}/verdicts.json"].read_text())
    old_verdicts = document["verdicts"][: len(stable["verdicts"])]
    assert len(document["verdicts"]) > len(old_verdicts)
    for kept in (document, *old_verdicts, *(verdict["gate"] for verdict in old_verdicts)):
        assert kept[NEW_KEY] == NEW_VALUE


def test_a_rewritten_lock_keeps_them(user, answers):
    assert answers[NEW_PIN.name].exit_code == 0, answers[NEW_PIN.name].errors
    lock = json.loads((user.project / "bakery.lock").read_text())
    assert lock["recipes"].pop("other")
    for kept in (lock, *(found for place in PLACES["lock"] for found in maps_at(lock, place))):
        assert kept[NEW_KEY] == NEW_VALUE


@pytest.mark.usefixtures("answers")
def test_the_local_clouds_identity_keeps_them_when_it_starts(user):
    assert json.loads((user.state / "local/cloud.json").read_text())[NEW_KEY] == NEW_VALUE
