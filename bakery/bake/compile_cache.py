"""One bake's use of the cache of compiled components. It answers the task `bakery_compile` on a socket.

So neither Ansible nor the builder needs credentials for the cache. What the bake compiles waits on this machine until
its image has passed its checks. No trouble with the cache fails a bake.
"""

import gzip
import hashlib
import json
import socketserver
import tempfile
import threading
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath

from bakery import aws
from bakery.bake.resume.reach import Reach, may_use_role
from bakery.bake.spec import BuildSpec
from bakery.core import files, progress, redact, times, trees
from bakery.core.errors import Damaged
from bakery.core.files import Json
from bakery.core.frozen import FrozenFile
from bakery.registry import compiled
from bakery.registry.compiled import Entry, User
from bakery.registry.manifest import CompiledPart
from bakery.registry.shelves import Shelf

_SOCKET = "BAKERY_COMPILE_SOCKET"  # which ansible/action_plugins/bakery_compile.py reads
_SECRETS = "bakery_secrets"  # the variable through which roles get the recipe's `secrets`
_TROUBLE: tuple[type[Exception], ...] = (OSError, *aws.FAILURES)
_CHUNK = 8 * files.MIB
_OVERLAP = 64 * 1024  # so that a secret is seen whole


@dataclass
class _Compile:
    """One run of the task."""

    name: str
    key: str
    entry: Entry | None = None  # the cache's, until a new one is made
    is_reused: bool = False
    is_new: bool = False  # its tar file waits to be stored

    @property
    def folder(self) -> str:
        return f"{self.name}/{self.key}"

    def for_manifest(self) -> CompiledPart:
        part: Json = {"name": self.name, "key": self.key, "reused": self.is_reused}
        if self.entry and (self.is_reused or self.is_new):
            part |= {"sha256": self.entry.sha256, "compiled_by": self.entry.compiled_by}
        return CompiledPart(**part)


@dataclass
class CompileCache:
    """`opened` makes one."""

    open_shelf: Callable[[], Shelf] | None  # None if the cache is off. Only a bake that compiles calls it.
    spec: BuildSpec
    image_name: str
    may_store: bool
    scratch: Path
    variables: dict[str, str] = field(default_factory=dict)  # for Ansible's environment
    _compiles: dict[str, _Compile] = field(default_factory=dict)

    @cached_property
    def _shelf(self) -> Shelf:
        assert self.open_shelf
        return self.open_shelf()

    def parts(self) -> list[CompiledPart]:
        """What was compiled or reused, for the manifest."""
        return [each.for_manifest() for each in self._compiles.values()]

    def store(self, image: User | None) -> None:
        """Store what the bake compiled, and note what it reused. Its image has passed: an AMI, or else a container."""
        if not self.may_store:
            return
        for each in self._compiles.values():
            if each.entry and (each.is_new or each.is_reused):
                try:
                    self._store(each, each.entry, image)
                except _TROUBLE as error:
                    self._warn(each, f"the cache could not be written. {_in_words(error)}")

    def _store(self, each: _Compile, entry: Entry, image: User | None) -> None:
        if each.is_new:
            self._shelf.put(compiled.archive_name(each.folder, entry), self._archive(each))
        # Since this bake looked, another may have used or replaced the entry, and a prune may have removed it.
        current = None
        with suppress(Damaged):
            current = compiled.read(self._shelf, each.folder)
        if not each.is_new:
            if current:
                compiled.write(self._shelf, each.folder, current.used_by(image))
            return
        if current:
            entry = entry.model_copy(update={"images": current.images, "last_container": current.last_container})
        compiled.write(self._shelf, each.folder, entry.used_by(image))

    def answer(self, request: Json) -> Json:
        """The answer to one request of the task's."""
        if request["verb"] == "find":
            return self._find(request)
        each = self._compiles[request["key"]]
        if request["verb"] == "tried":
            self._note_trial(each, request)
        elif request["verb"] == "made":
            self._take(each, request["sha256"], request["links_to"])
        else:
            self._warn(each, f"{request['words']}.")
        return {}

    def _find(self, request: Json) -> Json:
        """The key, the entry if there is one, and whether the task is to hand over what it compiles."""
        options = self._variables_read_by(request["role"])
        inputs = request["inputs"] | {"name": request["name"], "options": options}
        has_secret = request["no_log"] or _is_given_a_secret(request["script"], request["variables"], options)
        # The manifest shows the key, so that may not be the hash of a secret.
        each = _Compile(request["name"], trees.digest_of_data(request["name"] if has_secret else inputs))
        self._compiles[each.key] = each
        if self.open_shelf is None:
            return {}
        if has_secret:
            self._note(each, "its task has `no_log` or its role reads a secret, so it is not cached.")
            return {}
        if request["trouble"]:
            self._warn(each, f"it is not cached, since the builder could not work out its key: {request['trouble']}")
            return {}
        offer = {"key": each.key, "path": str(self._archive(each)), "is_wanted": self.may_store}
        try:
            each.entry = self._fetch(each)
        except Damaged as error:
            self._warn(each, f"{error.message} It is compiled again.")
        except _TROUBLE as error:
            self._warn(each, f"the cache could not be read, so it is compiled. {_in_words(error)}")
        if each.entry:
            return offer | {"entry": each.entry.plain()}
        return offer

    def _variables_read_by(self, role: str) -> Json:
        """A role may turn any of its variables into a file that the compile reads."""
        reach = Reach.of(_files_behind(role, self.spec))
        variables = self.spec.variables.merged()
        variables[_SECRETS] = variables.get("bakery_secret_names")
        return {name: value for name, value in variables.items() if reach.may_read(name)}

    def _fetch(self, each: _Compile) -> Entry | None:
        entry = compiled.read(self._shelf, each.folder)
        if entry is None:
            self._note(each, f"compiling, since the cache has no entry {each.key[:12]}.")
            return None
        name = compiled.archive_name(each.folder, entry)
        if not self._shelf.get(name, self._archive(each)):
            raise Damaged(f"{self._shelf.place(name)} is missing from the cache.", "")
        if _sha256_of(self._archive(each)) != entry.sha256:
            raise Damaged(f"{self._shelf.place(name)} is damaged: its sha256 is not the one that was stored.", "")
        return entry

    def _note_trial(self, each: _Compile, objection: Mapping[str, str]) -> None:
        assert each.entry
        self._archive(each).unlink()
        if "refused" in objection:
            place = self._shelf.place(compiled.archive_name(each.folder, each.entry))
            self._warn(each, f"{place} is damaged: {objection['refused']}. It is compiled again.")
        elif "other_library" in objection:
            self._note(each, f"compiling, since the cache's was linked to another {objection['other_library']}.")
        else:
            each.is_reused = True
            self._note(each, f"reused from the cache, as {each.entry.compiled_by} compiled it.")

    def _take(self, each: _Compile, sha256: str, links_to: dict[str, str]) -> None:
        """Keep a new tar file for `store`, unless it has changed on its way or holds a secret."""
        try:
            if _sha256_of(self._archive(each)) != sha256:
                self._warn(each, "it is not cached, since its copy on this machine has another sha256.")
            elif _holds_secret(self._archive(each)):
                self._warn(each, "it is not cached, since what it installs holds a secret.")
            else:
                each.entry = Entry(
                    sha256=sha256, links_to=links_to, compiled_by=self.image_name, compiled_at=times.iso()
                )
                each.is_new = True
        except (OSError, EOFError, zlib.error) as error:
            self._warn(each, f"it is not cached. {_in_words(error)}")

    def _archive(self, each: _Compile) -> Path:
        return self.scratch / f"{each.key}.tar.gz"

    def _note(self, each: _Compile, words: str) -> None:
        progress.note(f"{each.name} of {self.image_name}: {words}")

    def _warn(self, each: _Compile, words: str) -> None:
        progress.warn(f"{each.name} of {self.image_name}: {words}")


def _files_behind(role: str, spec: BuildSpec) -> list[FrozenFile]:
    """The files of the role with that folder. One that the recipe does not list also gets what its callers give it."""
    if listed := [file for each in spec.roles if each.name == role for file in each.files]:
        return listed
    found: list[FrozenFile] = []
    for dependency in spec.dependencies:
        if dependency.kind == "collection":
            found += [file for file in dependency.files if file.name.startswith(f"roles/{role}/")]
        elif PurePosixPath(dependency.place).name == role:
            found += dependency.files
    possible_callers = [each.files for each in spec.roles if each.kind != "shipped"]
    possible_callers += [each.files for each in spec.dependencies if each.kind == "role"]
    for tree in possible_callers:
        if may_use_role(tree, role):
            found += tree
    return found


def _in_words(error: Exception) -> str:
    return str(aws.explain(error) if isinstance(error, aws.ERRORS) else error)


def _sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_given_a_secret(script: str, variables: Json, options: Json) -> bool:
    """What is made with a secret may hold it in a form that no search finds, such as a signature."""
    if options.get(_SECRETS) or redact.has_remembered(script):
        return True
    given = [{name: value} for name, value in [*options.items(), *variables.items()] if value]
    return json.dumps(redact.data(given)) != json.dumps(given)


def _holds_secret(archive: Path) -> bool:
    """The image's own search would miss a file that a later role deletes."""
    earlier = b""
    with gzip.open(archive) as file:
        while chunk := file.read(_CHUNK):
            if redact.has_remembered((earlier + chunk).decode(errors="surrogateescape")):
                return True
            earlier = chunk[-_OVERLAP:]
    return False


@contextmanager
def _serving(cache: CompileCache, address: Path) -> Iterator[None]:
    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            if line := self.rfile.readline():
                self.wfile.write(json.dumps(cache.answer(json.loads(line))).encode() + b"\n")

    # A request has a thread of its own, so that Ctrl-C need not wait for a download.
    with socketserver.ThreadingUnixStreamServer(str(address), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


@contextmanager
def opened(
    open_shelf: Callable[[], Shelf] | None, spec: BuildSpec, image_name: str, may_store: bool = True
) -> Iterator[CompileCache]:
    """The cache for one bake. Only this user can reach its socket and its files."""
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="bakery-", ignore_cleanup_errors=True))
        cache = CompileCache(open_shelf, spec, image_name, may_store, Path(scratch))
        address = cache.scratch / "socket"
        try:
            stack.enter_context(_serving(cache, address))
            cache.variables[_SOCKET] = str(address)
        except OSError as error:
            progress.warn(f"This bake cannot use the cache of compiled components: {error}. Set a shorter TMPDIR.")
        yield cache
