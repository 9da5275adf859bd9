"""More recipes, hosts and history cost no more work for each, and an input past its limit is not read."""

import io
import json
import os
import sys
import tarfile
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import pytest

from bakery.bench import nccl_log
from bakery.containers import archives
from bakery.core import files, frozen
from bakery.core.errors import BadInput, BakeryError, Damaged
from bakery.recipe.lock import lockfile
from bakery.registry import resolve, results
from bakery.registry.record import Record
from bakery.release import baselines
from tests import nccl_logs
from tests.in_process import run
from tests.unit import documents
from tests.unit.fake_registry import version


def calls_of(monkeypatch, owner, name):
    """The arguments of each call of a function, from now on."""
    calls = []
    function = getattr(owner, name)

    def counted(*arguments, **options):
        calls.append(arguments)
        return function(*arguments, **options)

    monkeypatch.setattr(owner, name, counted)
    return calls


@pytest.fixture
def many_recipes(project):
    project.write("recipes/tests.tar.gz", "one")
    components = "{nccl_tests: {version: 2.19.6, url: 'file://./tests.tar.gz'}}"
    for number in range(6):
        project.recipe(f"r{number}", f"base: {{ami: ami-0123456789abcdef0}}\nos: debian13\ncomponents: {components}")


def test_the_lock_is_written_and_parsed_once_for_all_recipes(many_recipes, monkeypatch):
    writes = calls_of(monkeypatch, files, "write_atomic")
    parses = calls_of(monkeypatch, lockfile, "_parse")
    monkeypatch.setattr(lockfile, "_readings", {})
    run("lock", "--all")
    assert run("lock", "--all").stdout.count("nothing moved") == 6
    assert [path for path, _ in writes] == [lockfile.FILE]
    assert len(parses) == 1


def test_a_lock_that_has_been_at_rest_is_read_once(many_recipes, monkeypatch):
    run("lock", "--all")
    monkeypatch.setattr(lockfile, "_COARSEST_CLOCK_SECONDS", -1)
    reads = calls_of(monkeypatch, files, "read_text")
    run("lock", "--all")
    assert [path for path, *_ in reads].count(lockfile.FILE) == 1


@pytest.mark.parametrize("is_at_rest", [False, True])
def test_a_lock_that_was_edited_is_read_anew(project, monkeypatch, is_at_rest):
    if is_at_rest:
        monkeypatch.setattr(lockfile, "_COARSEST_CLOCK_SECONDS", -1)
    for name in ("a", "longer" if is_at_rest else "b"):
        project.write("bakery.lock", json.dumps({"schema": 1, "recipes": {name: {}}}))
        assert list(lockfile.read(lockfile.FILE)) == [name]


def test_ten_times_the_hosts_take_no_more_than_ten_times_the_steps():
    def steps(hosts):
        text = nccl_logs.log(ranks=hosts * nccl_logs.GPUS, hosts=[f"node-{number:03}" for number in range(hosts)])
        count = 0

        def trace(frame, event, argument):
            nonlocal count
            count += 1
            return trace

        earlier = sys.gettrace()
        sys.settrace(trace)
        try:
            log = nccl_log.parse(text)
        finally:
            sys.settrace(earlier)
        assert len(log.efa_devices) == hosts
        return count

    assert steps(40) <= 10 * steps(4)


@pytest.mark.parametrize("have_passed", [True, False])
def test_a_gate_reads_one_result_of_each_past_stable_however_often_it_recurs(registry, monkeypatch, have_passed):
    registry.add(4)
    for number in (1, 2, 3):
        ids = [f"20260101T120000-nccl-{run:04}" for run in range(20)]
        for place, name in enumerate(ids):
            registry.store(results.key_of("web", version(number), name), documents.result(place / number, id=name))
        if have_passed:
            verdicts = [documents.verdict(result=name) for name in ids]
            registry.store(f"images/web/{version(number)}/verdicts.json", {"verdicts": verdicts})
    moves = [documents.move(version(move % 3 + 1), id=f"{move:016}") for move in range(999)]
    registry.store("recipes/web/ledger.json", documents.ledger(channels={"stable": moves}))
    image = resolve.resolve(registry.cloud, f"web:{version(4)}")

    reads = calls_of(monkeypatch, Record, "_get")
    found = baselines.read(Record(registry.cloud), image, results.Result.model_validate(documents.result()))
    assert (found.best, found.stable) == (baselines.Baseline(version(1), 19), baselines.Baseline(version(3), 19 / 3))
    assert len(reads) == 1 + 3 * 2  # the ledger, and of each version its verdicts and one result


@contextmanager
def refused_in_little_memory(words):
    tracemalloc.start()
    try:
        with pytest.raises(BadInput, match=words):
            yield
        assert tracemalloc.get_traced_memory()[1] < 8 * files.MIB
    finally:
        tracemalloc.stop()


def sparse(path, size):
    path.touch()
    os.truncate(path, size)
    return path


def test_a_log_past_its_limit_is_refused_unread(project):
    log = sparse(project.dir / "nccl.log", 600 * files.MIB)
    assert "nccl.log is larger than 512 MiB" in run("bench", "parse", str(log), code=2).stderr
    with refused_in_little_memory("larger than 512 MiB"):
        files.read_text(log, 512 * files.MIB)


def test_input_without_an_end_is_refused_without_filling_memory():
    with refused_in_little_memory("larger than 24 MiB"):
        files.read_text(Path("/dev/zero"), 24 * files.MIB)


def test_a_pipe_within_the_limit_is_read_whole():
    reading, writing = os.pipe()
    os.write(writing, b"one\r\ntwo")
    os.close(writing)
    assert files.read_text(Path(f"/dev/fd/{reading}"), 8) == "one\ntwo"
    os.close(reading)


def test_a_roles_file_that_would_be_parsed_whole_is_refused_unread(tmp_path):
    path = sparse(tmp_path / "main.yml", files.LARGEST_DOCUMENT + 1)
    with refused_in_little_memory(r"main\.yml is larger than 64 MiB"):
        frozen.FrozenFile("main.yml", 0o644, sha256="0" * 64, source=path).read()


def test_an_archives_index_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LARGEST_DOCUMENT", files.MIB)
    with tarfile.open(tmp_path / "image.tar", "w") as archive:
        archive.add(sparse(tmp_path / "index.json", files.MIB + 1), "index.json")
    with pytest.raises(BadInput, match=r"index\.json in .*image\.tar is larger than 1 MiB"):
        archives.contents(tmp_path / "image.tar")


def test_a_stored_document_past_the_limit_is_neither_read_nor_written(registry, monkeypatch):
    class Unreadable(io.BytesIO):
        def read(self, *_):
            raise AssertionError("it was read")

    record = Record(registry.cloud)
    answer = {"Body": Unreadable(), "ETag": "1", "ContentLength": files.LARGEST_DOCUMENT + 1}
    monkeypatch.setattr(registry, "GetObject", lambda *_, **__: answer)
    with pytest.raises(Damaged, match=r"ledger\.json is larger than 64 MiB, and was not read"):
        record.read("recipes/web/ledger.json")

    monkeypatch.setattr(files, "LARGEST_DOCUMENT", files.MIB)
    with pytest.raises(BakeryError, match="would be larger than 1 MiB, and is not written"):
        record.write("recipes/web/ledger.json", {"note": "x " * files.MIB})
