"""A launch and a prune that want the same image."""

from bakery.core import times
from bakery.core.errors import BakeryError, NoCapacity
from bakery.registry import claims
from bakery.registry.record import Record
from tests.scripted import Refused
from tests.unit import documents
from tests.unit.test_launch import IMAGE, account, failed_launch

__all__ = ["account"]


def test_a_marked_version_is_not_launched(account):
    account.store("recipes/gpu/ledger.json", documents.ledger(condemned={IMAGE.version: times.iso()}))
    failed_launch(account, BakeryError, f"A prune is removing gpu:{IMAGE.version}")
    assert account.asked("RunInstances") == []


def test_a_launch_has_claimed_its_image_when_it_asks_for_nodes(account):
    held = set()

    def run_instances(**_):
        held.update(claim.version for claim in claims.read(Record(account.cloud), "gpu") if not claim.ended)
        raise Refused("InsufficientInstanceCapacity")

    account.answers["RunInstances"] = run_instances
    failed_launch(account, NoCapacity, "capacity")
    assert held == {IMAGE.version}
