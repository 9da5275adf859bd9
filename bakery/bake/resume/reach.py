"""What a role can read beyond its own files: variables, and other roles.

It goes by names and runs nothing. Where it is unsure it takes too much, so that a bake goes on from too early a step.
"""

import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from bakery.core import ansible_yaml
from bakery.core.frozen import FrozenFile

_TEMPLATE = re.compile(r"\{\{.*?\}\}(?!\})|\{%.*?%\}", re.DOTALL)
_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
# Their values are expressions without braces.
_BARE = ("when", "changed_when", "failed_when", "break_when", "until", "that", "var")
# With these, a name can be computed.
_ANY_VARIABLE = frozenset({"vars", "hostvars", "varnames"})
_FULL_LOOKUP = "ansible.builtin."
_NAMES_A_ROLE = re.compile(r"include_role|import_role|dependencies\W+[\w.]|role_path|playbook_dir|\.\./")


@dataclass(frozen=True)
class Reach:
    """The names in the expressions of some files."""

    names: frozenset[str]

    @classmethod
    def of(cls, files: Iterable[FrozenFile]) -> "Reach":
        expressions = [text.replace(_FULL_LOOKUP, "") for file in files for text in _expressions_of(file)]
        return cls(frozenset(name for text in expressions for name in _NAME.findall(text)))

    def may_read(self, variable: str) -> bool:
        return variable in self.names or not self.names.isdisjoint(_ANY_VARIABLE)


def _text(file: FrozenFile) -> str:
    """A big file is data, and is not searched."""
    return (file.content or b"").decode(errors="replace")


def _data(file: FrozenFile) -> Any:
    if file.content and file.name.endswith((".yml", ".yaml", ".json", "/main")):
        return ansible_yaml.load_placed(file.content)
    return None


@functools.cache
def _expressions_of(file: FrozenFile) -> list[str]:
    if file.name.startswith(("checks/", "molecule/")):
        return []
    return [*_TEMPLATE.findall(_text(file)), *_expressions_in(_data(file), is_bare=False)]


def _expressions_in(data: Any, is_bare: bool) -> Iterator[str]:
    if isinstance(data, dict):
        for key, value in data.items():
            yield from _expressions_in(value, key in _BARE)
    elif isinstance(data, list):
        for item in data:
            yield from _expressions_in(item, is_bare)
    elif isinstance(data, str):
        yield from [data] if is_bare else _TEMPLATE.findall(data)


def variables_set_by(file: FrozenFile) -> list[str]:
    """The variables in a file of a role's `defaults` or `vars`. All roles of a play see them, earlier ones too."""
    data = _data(file) if file.name.startswith(("defaults/", "vars/")) else None
    return [str(name) for name in data] if isinstance(data, dict) else []


def may_use_role(files: Iterable[FrozenFile], name: str) -> bool:
    """Whether one of the files has a way to use another role, and this role's name."""
    return mention((file for file in files if _NAMES_A_ROLE.search(_text(file))), name)


def mention(files: Iterable[FrozenFile], name: str) -> bool:
    """Whether one of the files has the name as a word."""
    word = re.compile(rf"(?<![\w-]){re.escape(name)}(?![\w-])")
    return any(word.search(_text(file)) for file in files)
