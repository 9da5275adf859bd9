"""Reading a requirements.yml, and the dependencies that a role or a collection declares, as `ansible-galaxy` does."""

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal
from urllib.parse import parse_qsl

from bakery.catalog import role_files
from bakery.catalog.formats import absolute_path
from bakery.core import files, redact, secret_signs, trees, yamlfile
from bakery.core.errors import BadInput, suggest
from bakery.core.validation import KeyPath
from bakery.core.yamlfile import YamlDocument
from bakery.recipe import secret_values

Kind = Literal["role", "collection"]
Origin = Literal["galaxy", "git", "url", "path"]

COLLECTION_NAME = re.compile(r"[A-Za-z_]\w*\.[A-Za-z_]\w*", re.ASCII)
_ROLE_NAME = re.compile(r"\w[\w.+-]*")
_ROLE_ON_GALAXY = re.compile(r"[\w.-]+\.[\w-]+", re.ASCII)
_ARCHIVE = re.compile(r"\.(tar(\.\w+)?|tgz)$")
_LIMIT = re.compile(r"([=!<>]=|[=<>])?(\d[\w.+-]*|\*)")
_GIT_ADDRESS = re.compile(r"git[+@]|\w+://[^?#]+\.git([#,]|$)")
_QUERY = re.compile(r"(?<=\?)[^#]+")
_COMMA_IN_A_PASSWORD = re.compile(r"://[^/@]*,[^/@]*@")
# What other tools call `version`.
_WORDS_FOR_A_VERSION = ("branch", "tag", "ref", "rev", "revision", "commit")
_ROLE_KEYS = ("name", "role", "src", "scm", "version", "include")
_COLLECTION_KEYS = ("name", "source", "type", "version", "signatures")
_ORIGIN_OF_TYPE: dict[str, Origin] = {
    "galaxy": "galaxy",
    "git": "git",
    "url": "url",
    "file": "path",
    "dir": "path",
    "subdirs": "path",
}
_FORMAT = "Write it as `ansible-galaxy install -r` reads it; `bakery docs roles` has an example."


@dataclass(frozen=True)
class Requirement:
    """A role or a collection that is asked for."""

    kind: Kind
    origin: Origin
    name: str  # empty for a collection that is not from Galaxy, since its own files name it
    source: str  # as written. From Galaxy: a role's name there, or a collection's server if it has its own.
    version: str  # as written; empty for the newest
    where: str = field(compare=False)  # who asks, for messages
    folder: Path = field(compare=False)  # where a relative path starts
    signatures: tuple[str, ...] = ()
    is_a_dependency: bool = field(default=False, compare=False)  # a role asks for it, and not the file

    def __str__(self) -> str:
        return f"the {self.kind} {self.name or self.public_source}"

    @property
    def public_source(self) -> str:
        """The source without secrets. A query may hold one under any name, so only its digest is kept."""
        masked = secret_signs.mask(self.source)
        return _QUERY.sub(lambda query: trees.digest_of_data(query[0])[:8], masked)

    @property
    def path(self) -> Path:
        """The source as a path of this machine."""
        return _beside_or_in_project(self.source, self.folder)


def digest(wanted: Sequence[Requirement]) -> str:
    """A digest of what is asked for, whatever its order, layout and secrets."""
    rows = {(each.kind, each.origin, each.name, each.public_source, each.version) for each in wanted}
    return trees.digest_of_data(sorted(rows))[:16]


def read(path: Path) -> list[Requirement]:
    """All that a requirements file asks for. The secrets in its addresses are masked from now on."""
    document = _document(path)
    if isinstance(document.data, list):  # the older format
        return _without_repeats(list(_roles(document, (), path)))
    if not isinstance(document.data, dict):
        cause = "is empty" if document.data is None else "holds neither `roles` nor `collections`"
        raise BadInput(f"{document.where(())}:1: the file {cause}.", _FORMAT)
    for key in document.data:
        if key not in ("roles", "collections"):
            cause = f"{document.where((key,))}: a Galaxy requirements file has no key '{key}'."
            raise BadInput(cause, suggest(key, ("roles", "collections")))
    wanted = list(_roles(document, ("roles",), path))
    for entry, where in _entries(document, ("collections",), _COLLECTION_KEYS):
        wanted.append(collection(entry, where, path.parent))
    return _without_repeats(wanted)


def _document(path: Path) -> YamlDocument:
    return yamlfile.parse(files.read_text(path), str(role_files.shown(path)))


def _entries(document: YamlDocument, keys: KeyPath, known: Sequence[str]) -> Iterator[tuple[Any, str]]:
    """The entries of one list of the file, each with its place."""
    entries = document.data.get(keys[0]) if keys else document.data
    if not isinstance(entries, list | None):
        raise BadInput(f"{document.where(keys)}: this must be a list.", "Start each entry with a dash and a space.")
    for index, entry in enumerate(entries or []):
        where = document.where((*keys, index))
        if not isinstance(entry, str | dict):
            raise BadInput(f"{where}: this entry is neither a name nor a map of keys.", _FORMAT)
        if isinstance(entry, dict):
            _refuse_misspelt_keys(entry, known, document, (*keys, index))
        yield entry, where


def _refuse_misspelt_keys(entry: files.Json, known: Sequence[str], document: YamlDocument, keys: KeyPath) -> None:
    """Ansible passes over any other key, and real files have some. But `verison` would silently give the newest."""
    for key in entry:
        near = difflib.get_close_matches(key.lower().partition(":")[0], known, n=1, cutoff=0.75)
        meant = near[0] if near else _key_of_another_tool(entry, key, known)
        if meant and key not in known:
            shown = key.partition("//")[0]
            raise BadInput(f"{document.where((*keys, key))}: there is no key '{shown}'.", f"Did you mean '{meant}'?")


def _key_of_another_tool(entry: files.Json, key: str, known: Sequence[str]) -> str | None:
    """The key that this one stands for, if the entry would silently give something else without it."""
    if key in _WORDS_FOR_A_VERSION and "version" not in entry:
        return "version"
    own = "src" if "src" in known else "source"
    address = str(entry[key])
    is_no_galaxy = _origin_of_role(address) == "git" or _ARCHIVE.search(address)
    return own if key in ("src", "source") and own not in entry and is_no_galaxy else None


def _roles(document: YamlDocument, keys: KeyPath, path: Path, may_include: bool = True) -> Iterator[Requirement]:
    for entry, where in _entries(document, keys, _ROLE_KEYS):
        if isinstance(entry, str) or "include" not in entry:
            yield _checked_role(role(entry, where, path.parent))
            continue
        included = _beside_or_in_project(_text(entry, "include", where), path.parent)
        if not may_include:
            raise BadInput(f"{where}: an included file cannot include another.", "Move this line to the first file.")
        if not included.is_file():
            raise BadInput(f"{where}: {included} does not exist.", "Correct `include`.")
        inner = _document(included)
        if not isinstance(inner.data, list):
            raise BadInput(f"{where}: {included.name} is not a plain list of roles.", _FORMAT)
        yield from _roles(inner, (), included, may_include=False)


def _beside_or_in_project(written: str, folder: Path) -> Path:
    """`ansible-galaxy` starts a relative path at the working folder, and a recipe at the file that writes it."""
    beside = absolute_path(written, folder)
    in_project = absolute_path(written, Path.cwd())
    return in_project if in_project.exists() and not beside.exists() else beside


def role(entry: str | files.Json, where: str, folder: Path) -> Requirement:
    """The role of an entry, which is a map or `SOURCE[,VERSION[,NAME]]`."""
    if isinstance(entry, str):
        entry = {"src": entry}
    name = _text(entry, "role", where) or _text(entry, "name", where)
    written = _text(entry, "src", where) or name
    _remember_secrets(written)
    source, rest = _split_at_comma(written, where)
    version, _, short_name = rest.partition(",")
    scm = _text(entry, "scm", where).lower()
    if source.startswith(("git+", "hg+")):
        scm, _, source = source.partition("+")
    if scm not in ("", "git"):
        raise BadInput(f"{where}: bakery cannot pin a role from '{scm}'.", "Use git, or the address of an archive.")
    if not name or name == written:
        name = short_name.strip() or _name_in(source)
    version = _text(entry, "version", where) or version.strip()
    origin = "git" if scm else _origin_of_role(source)
    if origin == "path":
        source = source.removeprefix("file://")
    return Requirement("role", origin, name, source, version, where, folder)


def _split_at_comma(written: str, where: str) -> tuple[str, str]:
    """A source, and the version that may follow it. No part of a secret may end up in the version, which is public."""
    if _COMMA_IN_A_PASSWORD.search(written):
        cause = f"{where}: the address has a comma in its password, where `ansible-galaxy` would end it."
        raise BadInput(cause, "Write the comma as %2C.")
    source, _, rest = written.partition(",")
    return (written, "") if "?" in source else (source, rest)


def _name_in(source: str) -> str:
    last = re.split("[/:]", source.partition("?")[0].removesuffix(".git").rstrip("/"))[-1]
    return _ARCHIVE.sub("", last)


def _origin_of_role(source: str) -> Origin:
    address = source.partition("?")[0]
    is_archive = bool(_ARCHIVE.search(address))
    is_on_github = address.startswith("http") and "github.com" in address
    if address.startswith(("git@", "ssh://", "git://")) or (is_on_github and not is_archive):
        return "git"
    if "/" in address and address.endswith(".git"):
        return "git"
    if "://" in address and not address.startswith("file://"):
        return "url"
    return "path" if "/" in address or is_archive else "galaxy"


def _checked_role(wanted: Requirement) -> Requirement:
    if not wanted.source:
        raise BadInput(f"{wanted.where}: this role has neither `name` nor `src`.", _FORMAT)
    if wanted.origin == "galaxy" and not _ROLE_ON_GALAXY.fullmatch(wanted.source):
        cause = f"{wanted.where}: '{wanted.public_source}' is not the name of a role on Galaxy, such as owner.role."
        raise BadInput(cause, "Correct it, or give its git address, archive or ./path under `src`.")
    if not is_role_name(wanted.name):
        cause = f"{wanted.where}: '{wanted.name}' cannot be a role's name."
        raise BadInput(cause, "Give it a `name` of letters, digits and ._-")
    return wanted


def is_role_name(name: str) -> bool:
    """Whether a role can be installed under this name."""
    return bool(_ROLE_NAME.fullmatch(name))


def collection(entry: str | files.Json, where: str, folder: Path) -> Requirement:
    """The collection of an entry. A git repository or a folder may hold several."""
    if isinstance(entry, str):
        entry = {"name": entry}
    name, source, written_type = (_text(entry, key, where) for key in ("name", "source", "type"))
    _remember_secrets(name, source)
    version = _text(entry, "version", where)
    if version == "*":
        version = ""
    if not (name or source):
        raise BadInput(f"{where}: this collection has neither `name` nor `source`.", _FORMAT)
    if written_type and written_type not in _ORIGIN_OF_TYPE:
        raise BadInput(f"{where}: there is no type '{written_type}'.", suggest(written_type, _ORIGIN_OF_TYPE))
    origin = _ORIGIN_OF_TYPE[written_type] if written_type else _origin_of_collection(name, source)

    if origin == "galaxy":
        if not COLLECTION_NAME.fullmatch(name):
            cause = f"{where}: '{name}' is not the name of a collection, such as community.general."
            raise BadInput(cause, "Correct it. A version goes under `version`, and a path starts with ./")
        version = version.replace(" ", "")
        if version and not all(map(_LIMIT.fullmatch, version.split(","))):
            cause = f"{where}: '{version}' is not a collection's version or a range of them."
            raise BadInput(cause, 'Write it as 1.2.0 or ">=1.2.0,<2.0.0", or leave it out for the newest.')
        listed = entry.get("signatures") or []
        signatures = tuple(map(str, listed if isinstance(listed, list) else [listed]))
        return Requirement("collection", origin, name, source, version, where, folder, signatures)
    source = source or name
    if origin == "git":
        source, revision = _split_at_comma(source.removeprefix("git+"), where)
        version = revision or version
    elif origin == "path":
        source = source.removeprefix("file://")
    return Requirement("collection", origin, "", source, version, where, folder)


def _origin_of_collection(name: str, source: str) -> Origin:
    if _GIT_ADDRESS.match(source) or _GIT_ADDRESS.match(name):
        return "git"
    address = name or source
    if address.startswith(("http://", "https://")):
        return "url"
    return "path" if "/" in address or _ARCHIVE.search(address) else "galaxy"


def _text(entry: files.Json, key: str, where: str) -> str:
    value = entry.get(key)
    if isinstance(value, dict | list):
        raise BadInput(f"{where}: `{key}` must be one word.", "Quote it, or correct the indentation.")
    text = "" if value is None else str(value).strip()
    if re.search("[\u2018\u2019\u201c\u201d]", text):
        raise BadInput(f"{where}: `{key}` has a typographic quote, which is no quote to YAML.", "Type a plain one.")
    return text


def _remember_secrets(*addresses: str) -> None:
    secret_values.remember_those_in(addresses)
    for query in _QUERY.findall("#".join(addresses)):
        values = [value for _, value in parse_qsl(query) if not secret_values.REFERENCE.search(value)]
        redact.remember(*filter(redact.is_distinctive, values))


def _without_repeats(wanted: list[Requirement]) -> list[Requirement]:
    """An entry may stand twice, but two that differ cannot have one name."""
    unique = list(dict.fromkeys(wanted))
    first: dict[tuple[str, str], Requirement] = {}
    for each in unique:
        earlier = first.setdefault((each.kind, each.name), each)
        if each.name and earlier is not each:
            raise BadInput(f"{each.where}: {each} is also at {earlier.where}.", "Keep one of them.")
    return unique
