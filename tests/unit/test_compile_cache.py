"""bakery's half of the cache of compiled components: what is offered, stored, refused and trimmed."""

import gzip
import hashlib
import json
import logging
import os
import subprocess
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import pytest

from bakery.bake import compile_cache, pipeline
from bakery.bake.oci import cache_place
from bakery.bake.oci import pipeline as container_pipeline
from bakery.core import assets, redact, settings, times
from bakery.core.errors import BakeryError
from bakery.registry import compiled
from bakery.registry.compiled import Entry, User
from bakery.registry.record import Record
from bakery.registry.shelves import BucketShelf, FolderShelf
from tests.own_compile import COMPONENT, TASKS, write_compiled_hello
from tests.project import BIN
from tests.scripted import Refused
from tests.unit.build_specs import step_of
from tests.unit.fake_registry import HOME, WEST, version

SECRET = "hf_8vQ2mXw7LkP4sTzR9bNc"
IMAGE = User(recipe="web", version=version(1), region=HOME)
REQUEST = {"name": "hello", "role": "hello", "inputs": {"compiler": "a"}, "script": "make", "variables": {}}


class Bakes:
    """Bakes of a recipe with one component, which ask the cache what `bakery_compile` would."""

    def __init__(self, project, shelf):
        self.project = project
        self.shelf = shelf
        write_compiled_hello(project)
        self.recipe()

    def recipe(self, more="", component=COMPONENT):
        self.project.recipe("r", f"os: debian13\ncomponents: {{{component}}}\n{more}")

    @contextmanager
    def cache(self, is_on=True, may_store=True):
        with compile_cache.opened((lambda: self.shelf) if is_on else None, step_of().spec, "r-1", may_store) as cache:
            yield cache

    def bake(self, made=b"program", passes=True, objection=None, is_on=True, may_store=True, **changes):
        """Gives the manifest's part."""
        with self.cache(is_on, may_store) as cache:
            offer = cache.answer({"verb": "find", "no_log": False, "trouble": None, **REQUEST, **changes})
            if "entry" in offer:
                cache.answer({"verb": "tried", "key": offer["key"], **(objection or {})})
            if offer.get("is_wanted") and ("entry" not in offer or objection):
                packed = gzip.compress(made)
                Path(offer["path"]).write_bytes(packed)
                sha256 = hashlib.sha256(packed).hexdigest()
                cache.answer({"verb": "made", "key": offer["key"], "sha256": sha256, "links_to": {}})
            if passes:
                cache.store(IMAGE)
            [part] = cache.parts()
            return part

    def stored(self):
        return [Path(self.shelf.place(file.name)) for file in self.shelf.everything()]


@pytest.fixture
def bakes(project, caplog):
    caplog.set_level(logging.INFO, "bakery")
    return Bakes(project, FolderShelf(project.state))


def test_the_second_bake_reuses_what_the_first_compiled(bakes):
    first, second = bakes.bake(), bakes.bake()
    assert (first.reused, second.reused) == (False, True)
    assert (second.sha256, second.compiled_by) == (first.sha256, "r-1")


def test_an_input_of_the_builder_or_a_variable_that_the_role_reads_changes_the_key(bakes):
    bakes.bake()
    assert not bakes.bake(inputs={"compiler": "b"}).reused
    bakes.recipe("vars: {unread: 1}")
    assert bakes.bake().reused
    bakes.recipe(component=COMPONENT.replace("version:", "greeting: Bye, version:"))
    assert not bakes.bake().reused


@pytest.mark.parametrize("how", [{"passes": False}, {"may_store": False}, {"is_on": False}])
def test_nothing_is_stored_by_a_failed_bake_by_a_mix_or_with_the_cache_off(bakes, how):
    bakes.bake(**how)
    assert bakes.stored() == []


def test_a_compile_whose_key_is_unknown_is_not_cached(bakes, caplog):
    bakes.bake(trouble="gcc did not answer")
    assert bakes.stored() == []
    assert "gcc did not answer" in caplog.text


def test_an_entry_that_is_pruned_during_a_bake_that_reused_it_stays_gone(bakes):
    bakes.bake()
    with bakes.cache() as cache:
        offer = cache.answer({"verb": "find", "no_log": False, "trouble": None, **REQUEST})
        cache.answer({"verb": "tried", "key": offer["key"]})
        bakes.shelf.remove(bakes.shelf.everything())
        cache.store(IMAGE)
    assert bakes.stored() == []


def test_with_the_cache_off_nothing_is_reused(bakes):
    bakes.bake()
    assert not bakes.bake(is_on=False).reused


@pytest.mark.parametrize(
    ("pattern", "content"),
    [("*.gz", b"damaged"), ("*.gz", None), ("*.json", b"{"), ("*.json", b'{"schema": 1, "sha256": "../../x"}')],
)
def test_a_damaged_entry_is_compiled_again_and_replaced(bakes, caplog, pattern, content):
    bakes.bake()
    [path] = [path for path in bakes.stored() if path.match(pattern)]
    path.unlink()
    if content:
        path.write_bytes(content)
    assert not bakes.bake().reused
    assert "It is compiled again" in caplog.text
    assert bakes.bake().reused


@pytest.mark.parametrize("objection", [{"refused": "it lacks /opt/hello"}, {"other_library": "/lib/libz.so.1"}])
def test_an_entry_that_the_builder_refuses_is_replaced(bakes, caplog, objection):
    bakes.bake()
    again = bakes.bake(b"another program", objection=objection)
    assert not again.reused
    assert next(iter(objection.values())) in caplog.text
    assert bakes.bake().sha256 == again.sha256


def test_an_entry_of_a_newer_release_is_left_as_it_is(bakes):
    bakes.bake()
    [path] = [path for path in bakes.stored() if path.suffix == ".json"]
    path.write_text('{"schema": 2}')
    assert not bakes.bake().reused
    assert path.read_text() == '{"schema": 2}'


@pytest.mark.parametrize(
    "how",
    [
        {"variables": {"flags": f"-DKEY={SECRET}"}},
        {"variables": {"db_password": "hunter"}},
        {"script": f"make KEY={SECRET}"},
        {"no_log": True},
        {"made": b"\x7fELF\xff" + SECRET.encode()},
        {"made": bytes(8 * 2**20 - 9) + SECRET.encode()},
    ],
    ids=["a value", "a name", "the script", "no_log", "the output", "across two reads"],
)
def test_no_secret_reaches_the_cache(bakes, caplog, how):
    redact.remember_declared(SECRET)
    bakes.bake(**how)
    assert bakes.stored() == []
    assert "secret" in caplog.text


def test_a_role_that_reads_the_recipes_secrets_is_not_cached(bakes):
    signing = "- ansible.builtin.copy: {dest: /run/key, content: '{{ bakery_secrets.SIGNING_KEY }}'}"
    bakes.recipe("secrets: [SIGNING_KEY]")
    bakes.bake()
    assert bakes.bake().reused
    bakes.project.write("components/hello/tasks/main.yml", signing + TASKS)
    assert bakes.bake().sha256 is None


@pytest.mark.parametrize("reader", ["caller", "signer"])
def test_a_role_that_only_another_names_counts_with_its_variables_and_secrets(bakes, reader):
    def bake(expression, flavour):
        calling = {"include_role": {"name": "signer"}}
        tasks = {"caller": [calling], "signer": [{"ping": {}}]}
        tasks[reader][0]["vars"] = {"key": f"{{{{ {expression} }}}}"}
        for name, its_tasks in tasks.items():
            bakes.project.write(f"recipes/roles/{name}/tasks/main.yml", json.dumps(its_tasks))
        bakes.recipe(f"roles: [./roles/caller]\nsecrets: [SIGNING_KEY]\nvars: {{flavour: {flavour}}}")
        return bakes.bake(role="signer")

    assert [bake("flavour", flavour).reused for flavour in "aab"] == [False, True, False]
    assert bake("bakery_secrets.SIGNING_KEY", "a").sha256 is None


@pytest.mark.parametrize("operation", ["GetObject", "PutObject"])
def test_a_bucket_that_refuses_is_a_warning(bakes, registry, caplog, operation):
    def refuse(region, arguments):
        raise Refused("AccessDenied")

    registry.before[operation] = refuse
    bakes.shelf = BucketShelf(Record(registry.cloud))
    assert not bakes.bake().reused
    assert "the cache could not be" in caplog.text


def test_a_container_looks_for_an_account_only_if_one_is_named(project):
    def connect():
        raise BakeryError("It connected.")

    assert isinstance(cache_place.opener(settings.load(), connect)(), FolderShelf)
    assert cache_place.opener(settings.load(compile_cache=False), connect) is None
    for named in ({"local": True}, {"bucket": "ours"}):
        open_shelf = cache_place.opener(settings.load(**named), connect)
        with pytest.raises(BakeryError, match="It connected"):
            open_shelf()


@pytest.mark.parametrize(("flags", "is_on"), [([], True), (["--no-cache"], False)])
def test_the_flag_reaches_builds_and_containers(bakes, registry, monkeypatch, flags, is_on):
    seen = []

    def note(chosen):
        seen.append(chosen.compile_cache)
        raise BakeryError("It has come far enough.")

    monkeypatch.setattr(pipeline, "build", lambda connect, *_: note(connect().settings))
    monkeypatch.setattr(container_pipeline, "build", lambda recipe, options, chosen, connect: note(chosen))
    for command in ("build", "container"):
        registry.run(command, "r", *flags, code=1)
    assert seen == [is_on, is_on]


def add_entry(shelf, digit, scratch, *images, **fields):
    folder = f"nccl/{digit * 64}"
    entry = Entry(sha256="a" * 64, links_to={}, compiled_by="web", compiled_at=times.iso(), images=images, **fields)
    (scratch / "archive").write_bytes(b"archive")
    shelf.put(compiled.archive_name(folder, entry), scratch / "archive")
    compiled.write(shelf, folder, entry)
    return folder


def folders(shelf):
    return {file.name.rpartition("/")[0] for file in shelf.everything()}


def test_prune_removes_the_entries_that_no_remaining_image_uses(registry, ids, tmp_path, caplog):
    def image(number, recipe="web", region=HOME):
        return User(recipe=recipe, version=version(number), region=region)

    caplog.set_level(logging.INFO, "bakery")
    registry.add(1, recipe="other")
    shelf = BucketShelf(Record(registry.cloud))
    going = add_entry(shelf, "1", tmp_path, image(1), image(2))
    staying = {
        add_entry(shelf, "2", tmp_path, image(2), image(3)),
        add_entry(shelf, "3", tmp_path, image(1), image(1, recipe="other")),
        add_entry(shelf, "4", tmp_path, image(1, region=WEST)),
        add_entry(shelf, "5", tmp_path, image(1), last_container=times.iso()),
    }
    assert [row["compiled"] for row in registry.json("prune", "web", "--keep", "1")] == [[], [going], []]
    registry.run("prune", "web", "--keep", "1", "--deprecate", "--yes")
    assert folders(shelf) == {going, *staying}
    registry.run("prune", "web", "--keep", "1", "--yes")
    assert "Removed nccl 111111111111 from the cache" in caplog.text
    assert folders(shelf) == staying


@pytest.mark.parametrize("error", [Refused("AccessDenied"), OSError("No space left on device")])
def test_a_prune_that_cannot_trim_the_cache_still_removes_images(registry, ids, tmp_path, caplog, error):
    def refuse(region, arguments):
        raise error

    add_entry(BucketShelf(Record(registry.cloud)), "1", tmp_path, IMAGE)
    registry.before["DeleteObject"] = refuse
    registry.run("prune", "web", "--keep", "1", "--yes")
    assert "was not trimmed" in caplog.text
    assert registry.names() == [f"web-{version(3)}"]


def test_the_folder_loses_old_entries_and_old_stray_files(project, tmp_path):
    chosen = settings.load(home=tmp_path / "state")
    shelf = FolderShelf(chosen.home)
    add_entry(shelf, "1", tmp_path, last_container=times.iso(times.now() - timedelta(days=31)))
    recent = add_entry(shelf, "2", tmp_path, last_container=times.iso(times.now() - timedelta(days=29)))
    for name in ("old.tar.gz", "being-stored.tar.gz"):
        Path(shelf.place(f"{recent}/{name}")).touch()
    for name in ("old.tar.gz", "entry.json", f"{'a' * 64}.tar.gz"):
        os.utime(shelf.place(f"{recent}/{name}"), (0, 0))
    cache_place.trim_folder(chosen)
    left = sorted(file.name.removeprefix(f"{recent}/") for file in shelf.everything())
    assert left == [f"{'a' * 64}.tar.gz", "being-stored.tar.gz", "entry.json"]


@pytest.mark.slow
def test_the_task_compiles_without_bakery_and_reuses_with_it(bakes, tmp_path):
    """Real Ansible, with this machine as its builder. A rendered template runs as the first play does."""
    top = tmp_path / "builder"
    (top / "bin").mkdir(parents=True)
    for name in ("compile_inputs", "compile_output"):
        (top / "bin" / name).write_bytes((assets.ROLES / f"prepare/files/bin/{name}.py").read_bytes())
    (top / "bin/build-tools").symlink_to("/bin/true")
    (top / "packager").write_text("apt\n")
    for name in ("roles", "action_plugins"):
        (bakes.project.dir / name).symlink_to(assets.ANSIBLE / name)
    arguments = {"script": "build.sh", "source": str(top / "bin"), "installs": [str(top / "opt")]}
    task = {"bakery_compile": arguments, "environment": {"prefix": str(top / "opt"), "runs": str(top / "runs")}}
    bakes.project.write("components/hello/tasks/main.yml", json.dumps([task]))
    bakes.project.write("components/hello/files/build.sh", 'echo ran >>"$runs"; install -D script "$DESTDIR$prefix/a"')
    (top / "bin/script").touch()
    variables = {"bakery_bin": str(top / "bin"), "bakery_build": str(top), "bakery_user": str(os.getuid())}
    role = {"role": "components/hello", "hello_version": "1.0"}
    play = {"hosts": "all", "gather_facts": False, "vars": variables | {"bakery_python": str(BIN / "python")}}
    playbook = bakes.project.write("play.yml", json.dumps([play | {"roles": [role]}]))

    def run_play(more):
        argv = [BIN / "ansible-playbook", "--connection=local", "--inventory=builder,", playbook]
        env = os.environ | {"LC_ALL": "C.UTF-8"} | more
        return subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    def runs_after_a_play(more):
        done = run_play(more)
        assert done.returncode == 0, done.stdout + done.stderr
        (top / "opt/a").unlink()
        return len((top / "runs").read_text().split())

    assert runs_after_a_play({}) == 1
    for _ in range(2):
        with bakes.cache() as cache:
            assert runs_after_a_play(cache.variables) == 2
            cache.store(IMAGE)

    (bakes.project.dir / "components/hello/files/build.sh").write_bytes(b"# caf\xe9")
    assert "The script build.sh is not UTF-8 text." in run_play({}).stdout
