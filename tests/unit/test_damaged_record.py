"""Each value of a recipe's ledger, witness, copies and claims is damaged in turn, and commands run on the result."""

import copy
import json
from contextlib import suppress

import pytest

from bakery.core.errors import BakeryError
from bakery.registry import claims, details, health, protection, prune, publish, recovery, resolve
from bakery.registry.record import Record
from bakery.registry.retention import Policy
from tests.unit.fake_registry import EUROPE, WEST, version

KEYS = ["recipes/web/ledger.json", "recipes/web/copies.json", "recipes/web/claims.json", "witnesses/web.json"]
JUNK = [None, "", "no such thing", "9999-12-31T23:59:59-10:00", "0001-01-01T00:00:00+10:00"]


def damaged(value):
    """Every copy of a JSON value in which one value or one key is junk."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield {("no such key" if other == key else other): kept for other, kept in value.items()}
            yield from (value | {key: junk} for junk in damaged(inner))
    elif isinstance(value, list) and value:
        yield from ([*value[:-1], junk] for junk in damaged(value[-1]))
    else:
        yield from JUNK


@pytest.mark.parametrize("key", KEYS)
def test_a_damaged_value_raises_nothing_but_bakerys_own_error(registry, key):
    ids = [registry.add(number) for number in (1, 2, 3)]
    registry.run("publish", ids[0], "--to-region", WEST)
    registry.run("pin", ids[1])
    registry.run("promote", ids[2], "edge")
    marks = {version(1): "2026-01-01T00:00:00Z"}
    registry.store(KEYS[0], registry.stored(KEYS[0]) | {"condemned": marks})
    record = Record(registry.cloud)
    image = resolve.resolve(registry.cloud, ids[0])

    def launch():
        with claims.using(registry.cloud, image):
            pass

    commands = [
        lambda: health.faults(record),
        lambda: details.ImageDetails.read(details.find_manifest(registry.cloud, ids[1])).text(),
        lambda: prune.prune(record, "web", Policy(keep=1), act=True),
        lambda: publish.publish(record, image, [WEST, EUROPE], []),
        lambda: protection.protect(record, image),
        lambda: recovery.restore(record, "web", start_over=True),
        launch,
    ]
    state = [registry.scripted.objects, registry.amis, registry.parameters]
    whole = copy.deepcopy(state)
    unexpected = []
    for document in damaged(registry.stored(key)):
        for command in commands:
            for part, saved in zip(state, copy.deepcopy(whole), strict=True):
                part.clear()
                part.update(saved)
            registry.scripted.objects[key] = json.dumps({"schema": 1, **document}).encode()
            try:
                with suppress(BakeryError):
                    command()
            except Exception as error:
                unexpected.append((repr(error), commands.index(command), document))
    assert unexpected == []
