"""A digest of a role that follows what it can do to an image, and passes over the rest.

Its checks and documents are left out, and the YAML that Ansible reads counts as data, without comments or layout.
But a role can copy any of its own files to the image, so a file that it may name counts byte for byte.
"""

import functools
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from bakery.core import ansible_yaml, frozen, trees
from bakery.core.ansible_yaml import Token
from bakery.core.frozen import FrozenFile, FrozenTree

# What the two files in `meta` decide is in the fingerprint as variables, pins and the order of roles.
_NOT_RUN = re.compile(
    r"(checks|molecule)(/.*)?|(README|CHANGELOG)(\.\w+)?|meta/(component|argument_specs)\.ya?ml"
    r"|(?!files/|templates/)(.*/)?\.DS_Store|(tasks|handlers|meta)/.*~",  # what macOS and editors leave
    re.IGNORECASE | re.DOTALL,
)
_READ_AS_DATA = re.compile(r"(tasks|handlers|defaults|vars|meta)/.*\.ya?ml", re.DOTALL)
# Keys whose values are words for people, and keys whose values are files that Ansible reads as data.
_DESCRIBES = re.compile(r"description|short_description")
_INCLUDES = re.compile(r"(.*\.)?(include_tasks|import_tasks|include_vars)")
# The role's own folder, rather than something that is named inside it.
_WHOLE_ROLE = re.compile(
    r"""(role_path|playbook_dir)(?!\s*(}}|[~+]\s*['"])/\w)|^\.{1,2}/?$|(?<![\w/.-])\.\./[*{]""", re.MULTILINE
)


@functools.lru_cache(maxsize=32)  # most recipes of a project have the same shipped roles
def of(role: FrozenTree, given: tuple[str, ...] = ()) -> str:
    """The digest of a role's folder. `given` are the texts in the role's variables, which may name its files too."""
    words = "\n".join([*_possible_paths(role), *given])
    if _WHOLE_ROLE.search(words) or _includes_what_is_left_out(role):
        return frozen.digest(role)
    rows = []
    for file in role:
        if _NOT_RUN.fullmatch(file.name) and not _is_named(file, words):
            continue
        if _READ_AS_DATA.fullmatch(file.name) and not _is_named(file, words):
            rows.append((file.name, file.mode, of_yaml(file)))
        else:
            rows.append((file.name, file.mode, file.sha256))
    return trees.digest_of_data(rows)


def paths_into(name: str, other: FrozenTree) -> list[str]:
    """The paths by which another role reaches into the role of this name, as if that role had written them itself."""
    return [f".{rest}" for rest in re.findall(rf"(?:\.\.|own|components)/{re.escape(name)}(/.*)", _paths_of(other))]


@functools.lru_cache(maxsize=64)
def _paths_of(role: FrozenTree) -> str:
    values = [value for file in role if _READ_AS_DATA.fullmatch(file.name) for _, value in _values(file)]
    return "\n".join(text for text in [*values, *_possible_paths(role)] if "/" in text)


def of_yaml(file: FrozenFile) -> str | None:
    """The digest of a file's data, or of its bytes if it is not YAML."""
    tokens = _tokens(file)
    return file.sha256 if tokens is None else trees.digest_of_data(tokens)


def _is_at_hand(file: FrozenFile) -> bool:
    return file.content is not None or file.source is not None


def _tokens(file: FrozenFile) -> tuple[Token, ...] | None:
    return _parse(file.read()) if _is_at_hand(file) else None


# A file is read once for the paths that it names, and again for its digest.
_parse = functools.lru_cache(maxsize=1024)(ansible_yaml.tokens)


def _possible_paths(role: FrozenTree) -> Iterator[str]:
    """The texts in which a role could name one of its own files: its YAML's values, and its templates."""
    for file in role:
        if _NOT_RUN.fullmatch(file.name):
            continue
        if _READ_AS_DATA.fullmatch(file.name):
            for key, value in _values(file):
                if not (_DESCRIBES.fullmatch(key) or _INCLUDES.fullmatch(key)):
                    yield value
        elif _is_at_hand(file) and (file.name.startswith("templates/") or file.name.endswith(".j2")):
            yield from re.findall(r"\{[{%].*?[}%]\}", file.read().decode(errors="replace"), re.DOTALL)


def _includes_what_is_left_out(role: FrozenTree) -> bool:
    """Whether the role may take tasks or variables from a folder such as `checks`, and so run what is there."""
    data_files = [file for file in role if _READ_AS_DATA.fullmatch(file.name)]
    included = "\n".join(value for file in data_files for key, value in _values(file) if _INCLUDES.fullmatch(key))
    if _WHOLE_ROLE.search(included):
        return True
    return any(_is_named(file, included) for file in role if _NOT_RUN.fullmatch(file.name))


def _values(file: FrozenFile) -> Iterator[tuple[str, str]]:
    """Each text of a YAML file, after the text before it, which for a map's value is its key."""
    previous = ""
    for token in _tokens(file) or ():
        if token.text:
            yield previous, token.text
        previous = token.text or ""


def _is_named(file: FrozenFile, words: str) -> bool:
    """Whether the words name this file, or the folder of the role that it is in, as the start of a relative path."""
    path = PurePosixPath(file.name)
    folder = re.escape(path.parts[0])
    in_folder = rf"""(^|['"=]|\.\.?/|(}}}}|['"])/){folder}/|(\.\.?|}}}}|['"])/{folder}\b|^src\n{folder}$"""
    if re.search(in_folder, words, re.MULTILINE):
        return True
    # Ansible looks for a bare name in the role's top folder and in `tasks`.
    is_searched = len(path.parts) == 1 or path.parts[0] == "tasks"
    return is_searched and file.sha256 is not None and path.name in words
