"""bakery.lock and the pins of archives. Solving packages needs an index, so tests/e2e/test_solving.py has that."""

import hashlib
import json

import pytest

from bakery.core import download
from tests.in_process import run

AMI = "base: {ami: ami-0123456789abcdef0}\n"
FIRST = hashlib.sha256(b"one").hexdigest()
SECOND = hashlib.sha256(b"two").hexdigest()


def stored(project):
    return json.loads((project.dir / "bakery.lock").read_text())


@pytest.fixture
def archive(project):
    options = "{version: 2.19.6, url: 'file://./my%20tests.tar.gz'}"
    project.recipe("r", f"{AMI}os: debian13\ncomponents: {{nccl_tests: {options}}}")
    return project.write("recipes/my tests.tar.gz", "one")


def test_an_archive_is_pinned_on_first_use(project, archive, caplog):
    run("lock", "r")
    assert "pinned on first use" in caplog.text
    pin = {"source": "file:my tests.tar.gz", "sha256": FIRST}
    assert stored(project)["recipes"] == {"r": {"archives": {"nccl_tests": pin}}}


def test_a_second_lock_moves_nothing(archive):
    run("lock", "r")
    assert run("lock", "r").stdout == "r: nothing moved\n"


def test_an_archive_that_changed_is_refused_and_its_pin_stays(project, archive):
    run("lock", "r")
    before = stored(project)
    archive.write_text("two")
    assert "checksum of nccl_tests does not match" in run("lock", "r", code=2).stderr
    assert stored(project) == before


def test_an_update_moves_the_pin_of_an_archive_that_changed(project, archive):
    run("lock", "r")
    archive.write_text("two")
    assert f"{FIRST} -> " in run("lock", "r", "--update").stdout
    assert stored(project)["recipes"]["r"]["archives"]["nccl_tests"]["sha256"] == SECOND


@pytest.fixture
def lock_with_query(project, monkeypatch):
    """Locks an address with a query, whose `id` chooses the file. Its `fetched` lists the downloads."""

    def fetch(url):
        lock.fetched.append(url)
        return SECOND if "id=2" in url else FIRST

    def lock(query, *options, code=0):
        url = f"https://example.com/get?{query}"
        project.recipe("r", f"{AMI}os: debian13\ncomponents: {{nccl_tests: {{version: 2.19.6, url: '{url}'}}}}")
        return run("lock", "r", *options, code=code)

    lock.fetched = []
    monkeypatch.setattr(download, "fetch", fetch)
    return lock


def test_a_query_that_now_gives_another_file_is_refused_until_the_lock_is_updated(project, lock_with_query):
    lock_with_query("id=1")
    assert "query in the address of nccl_tests has changed" in lock_with_query("id=2", code=2).stderr
    lock_with_query("id=2", "--update")
    assert stored(project)["recipes"]["r"]["archives"]["nccl_tests"]["sha256"] == SECOND


def test_a_query_that_gives_the_same_file_is_downloaded_once(lock_with_query):
    for query in ("id=1", "id=1&mirror=west", "id=1&mirror=west"):
        lock_with_query(query)
    assert len(lock_with_query.fetched) == 2


@pytest.mark.parametrize("signature", ["X-Amz-Date={0}&X-Amz-Signature={0}", "se={0}&sig={0}", "private_token={0}"])
def test_a_new_signature_costs_no_download_and_leaves_the_lock_alone(project, lock_with_query, signature):
    lock_with_query(f"id=1&{signature.format('one')}")
    before = stored(project)
    lock_with_query(f"id=1&{signature.format('two')}")
    assert len(lock_with_query.fetched) == 1
    assert stored(project) == before


def test_a_rewrite_keeps_the_keys_of_a_later_release(project, archive):
    pin = {"source": "file:my tests.tar.gz", "sha256": FIRST, "size": 3}
    dropped = {"source": "file:other.tar.gz", "sha256": SECOND}
    recipes = {"r": {"archives": {"nccl_tests": pin, "dropped": dropped}, "later": [1]}, "other": {"later": [2]}}
    project.write("bakery.lock", json.dumps({"schema": 1, "later": 0, "recipes": recipes}))
    run("lock", "r")
    del recipes["r"]["archives"]["dropped"]
    assert stored(project) == {"schema": 1, "later": 0, "recipes": recipes}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"schema": 1,\n<<<<<<< ours\n', "bakery.lock:2: it has a merge conflict"),
        ('{"schema": 1, "recipes": {"r": {},\n"r": {}}}', "bakery.lock:2: the key 'r' stands twice"),
        ('{"schema": 2, "recipes": {}}', "Upgrade bakery"),
        ('{"schema": 1, "recipes": {"r": {\n"archives": {"a": {"source": "x", "sha256": "f"}}}}}', "bakery.lock:2"),
    ],
)
def test_a_lock_that_cannot_be_read_is_left_alone(project, text, words):
    project.recipe("r", AMI + "os: debian13")
    lock = project.write("bakery.lock", text)
    assert words in run("lock", "r", code=2).stderr
    assert lock.read_text() == text
