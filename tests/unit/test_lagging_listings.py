"""The local cloud's bad day."""

import time

import pytest

from bakery.local.ec2.misbehaviour import Misbehaviour
from bakery.local.protocol import Caller
from bakery.local.store import Store

OWNER = Caller("123456789012", "us-east-1")


@pytest.fixture(autouse=True)
def stopped_clock(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 0)


def listed_counts(folder, seed):
    """How many key pairs each listing shows, while one is made before each of the first ten."""
    store = Store(folder)
    misbehaviour, counts = Misbehaviour(seed, store), []
    for number in range(15):
        if number < 10:
            store.add("key-pair", f"key-{number}", OWNER, {})
        misbehaviour.observe(OWNER.region)
        counts.append(len(misbehaviour.view(OWNER.region, "DescribeKeyPairs").all("key-pair")))
    return counts


def test_listings_go_backwards_and_catch_up_in_the_end(tmp_path):
    counts = listed_counts(tmp_path, seed=1)
    assert counts != sorted(counts)
    assert counts[-3:] == [10, 10, 10]


def test_the_seed_decides_what_each_listing_shows(tmp_path):
    assert listed_counts(tmp_path / "a", 1) == listed_counts(tmp_path / "b", 1) != listed_counts(tmp_path / "c", 2)
