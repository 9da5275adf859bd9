"""The tasks of a role's file, in one form however they are written."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from bakery.core import ansible_yaml
from bakery.core.ansible_yaml import Placed

# The `fattributes` of Ansible's Task, Handler and Block. Any other key of a task but `with_*` is its module.
KEYWORDS = frozenset(
    {
        *("action", "always", "any_errors_fatal", "args", "async", "async_val", "become", "become_exe"),
        *("become_flags", "become_method", "become_user", "block", "changed_when", "check_mode", "collections"),
        *("connection", "debugger", "delay", "delegate_facts", "delegate_to", "diff", "environment", "failed_when"),
        *("ignore_errors", "ignore_unreachable", "listen", "local_action", "loop", "loop_control", "loop_with"),
        *("module_defaults", "name", "no_log", "notify", "poll", "port", "register", "remote_user", "rescue"),
        *("retries", "run_once", "tags", "throttle", "timeout", "until", "vars", "when"),
    }
)
SECTIONS = ("block", "rescue", "always")
FREE_FORM = "_raw_params"  # as Ansible calls the words that are no `key=value`

_MAY_SPARE_A_TASK = ("when", "ignore_errors", "failed_when", "rescue", "module_defaults")
_WORD = re.compile(r"""(?:\{\{.*?\}\}|\{%.*?%\}|"[^"]*"|'[^']*'|\S)+""", re.DOTALL)
_SETTING = re.compile(r"(\w+)=(.*)", re.DOTALL)


@dataclass(frozen=True, eq=False)
class Task:
    """A task, or a block without the tasks inside it."""

    written: dict[Any, Any]
    line: int
    module: str  # as it is written; empty for a block
    arguments: dict[Any, Any]
    variables: dict[Any, Any]  # its `vars`, and those of the blocks around it
    collections: tuple[str, ...]  # where a short name is looked for first
    optional: bool  # it may be skipped, or the play may go on after it fails

    @property
    def action(self) -> str:
        """The module, without the prefix if it is one of Ansible's own."""
        return short_name(self.module)

    @property
    def loop(self) -> tuple[str, Any] | None:
        """The lookup that makes its items, and that lookup's terms. `loop` is `with_list`."""
        for key, terms in self.written.items():
            if key == "loop":
                return "list", terms
            if str(key).startswith("with_"):
                return key.removeprefix("with_"), terms
        return None

    def argument(self, *names: str) -> str | None:
        """The first of these arguments that is given as text."""
        values = (self.arguments.get(name) for name in names)
        return next((value for value in values if isinstance(value, str) and value), None)


def short_name(name: str) -> str:
    """A plugin's name, without the prefix if it is one of Ansible's own."""
    return name.removeprefix("ansible.builtin.").removeprefix("ansible.legacy.")


def line_of(value: object, otherwise: int = 1) -> int:
    """The line on which a value starts."""
    return value.line if isinstance(value, Placed) else otherwise


def texts_in(data: Any) -> Iterator[str]:
    """Every text among the values of nested data."""
    seen = set()  # a YAML alias may lead in a circle
    waiting = [data]
    while waiting:
        value = waiting.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list | tuple) and id(value) not in seen:
            seen.add(id(value))
            waiting += reversed(value.values() if isinstance(value, dict) else value)


def as_list(value: Any) -> list[Any]:
    """A keyword's value, for which Ansible takes one item as a list."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def as_map(value: Any) -> dict[Any, Any]:
    """A value that should be a map. What is wrong with any other is for Ansible to say."""
    return value if isinstance(value, dict) else {}


def words(text: str) -> list[str]:
    """The words of a command line, with templates whole and without quotes. Each keeps the line's place."""
    return [_part_of(text, _unquoted(word)) for word in _WORD.findall(text)]


# One build reads a file for its warnings, for its dependencies and for its checks. Nobody may change the result.
data_of = functools.lru_cache(maxsize=1024)(ansible_yaml.load_placed)


@functools.lru_cache(maxsize=1024)
def of(content: bytes) -> tuple[Task, ...]:
    """The tasks of a file in their order, each block before the tasks inside it."""
    return tuple(_flatten(data_of(content), None))


def _flatten(entries: Any, block: Task | None, optional: bool = False) -> Iterator[Task]:
    for entry in entries if isinstance(entries, list) else ():
        if not isinstance(entry, dict) or not entry:
            continue
        task = _task(entry, block, optional)
        yield task
        for section in SECTIONS:
            yield from _flatten(entry.get(section), task, task.optional)


def _task(written: dict[Any, Any], block: Task | None, optional: bool) -> Task:
    module, given = _module_of(written)
    collections = tuple(texts_in(written.get("collections")))
    return Task(
        written=written,
        line=line_of(module, line_of(next(iter(written)))),
        module=module,
        arguments=as_map(written.get("args")) | _arguments(given),
        variables=(block.variables if block else {}) | as_map(written.get("vars")),
        collections=collections or (block.collections if block else ()),
        optional=optional or may_be_spared(written),
    )


def may_be_spared(written: dict[Any, Any]) -> bool:
    """Whether a task, block or dependency may be skipped, or may fail without harm."""
    if any(key in written for key in _MAY_SPARE_A_TASK) or "never" in as_list(written.get("tags")):
        return True
    for key, items in written.items():
        if key in ("loop", "with_items", "with_list"):
            return not isinstance(items, list) or not items  # a variable may hold no item
        if str(key).startswith("with_"):
            return key != "with_first_found" or "skip" in str(items)
    return False


def _module_of(written: dict[Any, Any]) -> tuple[str, Any]:
    """The name of a task's module, and its arguments as they are written."""
    for key in ("action", "local_action"):
        given = written.get(key)
        if isinstance(given, dict):
            first, _ = _first_word(given.get("module"))
            return first, given
        if isinstance(given, str):
            return _first_word(given)
    for key, given in written.items():
        if isinstance(key, str) and key not in KEYWORDS and not key.startswith("with_"):
            return key, given
    return "", None


def _first_word(text: Any) -> tuple[str, str]:
    if not isinstance(text, str) or not (first := _WORD.search(text)):
        return "", ""
    return _part_of(text, first[0]), _part_of(text, text[first.end() :])


def _arguments(given: Any) -> dict[Any, Any]:
    if not isinstance(given, str):
        return as_map(given)
    arguments = {}
    rest = []
    for word in _WORD.findall(given):
        if setting := _SETTING.fullmatch(word):
            arguments[setting[1]] = _part_of(given, _unquoted(setting[2]))
        else:
            rest.append(word)
    if rest:
        arguments[FREE_FORM] = _part_of(given, " ".join(rest))
    return arguments


def _unquoted(word: str) -> str:
    return word[1:-1] if len(word) > 1 and word[0] == word[-1] and word[0] in "'\"" else word


def _part_of(whole: str, part: str) -> str:
    if not isinstance(whole, Placed):
        return part
    placed = Placed(part)
    placed.line, placed.column = whole.line, whole.column
    return placed
