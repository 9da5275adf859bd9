"""YAML as plain data that remembers its lines, and that never changes what was written."""

import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode
from ruamel.yaml.scanner import Scanner, ScannerError

from bakery.core import files
from bakery.core.errors import BadInput
from bakery.core.printable import short_path
from bakery.core.validation import KeyPath

MOST_VALUES = 20_000
DEEPEST = 40
_CONSTANTS = {"true": True, "false": False, "null": None, "~": None}
_CORE_TAGS = "tag:yaml.org,2002:"
# YAML 1.1, which Ansible reads, takes these for false.
_NEGATIVES = ("no", "off")
# Web pages and word processors put such a space in place of a plain one, and YAML takes it for a letter.
_ODD_SPACE = "[\u00a0\u2000-\u200b\u202f\u205f\u3000]"
_ODD_SPACE_AS_SYNTAX = re.compile(rf"[ -]*(?:[^\s:#]+:?)?{_ODD_SPACE}")
_ODD_SPACE_AFTER_A_KEY = re.compile(rf"(?:-|[^\s:]+:){_ODD_SPACE}")
_ODD_SPACE_AT_A_KEY = re.compile(rf"(?:^|:){_ODD_SPACE}|{_ODD_SPACE}$")


@dataclass
class YamlDocument:
    """The data of a YAML text, and the place of each value in it."""

    data: Any = None
    places: dict[KeyPath, str] = field(default_factory=dict)
    blank: set[KeyPath] = field(default_factory=set)  # keys with nothing after the colon
    bare_negatives: set[KeyPath] = field(default_factory=set)  # where `no` or `off` stands without quotes
    truth_words: dict[KeyPath, str] = field(default_factory=dict)  # how each boolean is spelt

    def where(self, path: KeyPath) -> str:
        """The `file:line` of a value, or of the nearest one that holds it."""
        for length in range(len(path), -1, -1):
            if path[:length] in self.places:
                return self.places[path[:length]]
        return ""


def is_negative(text: str) -> bool:
    """Whether an unquoted word that stays text here would be false to Ansible."""
    return text.lower() in _NEGATIVES


def scalar(text: str) -> Any:
    """The value of an unquoted word. It is a number only if that keeps its spelling: 1.20 and 0644 stay text."""
    if text.lower() in _CONSTANTS:
        return _CONSTANTS[text.lower()]
    if re.fullmatch(r"-?\d{1,18}(\.\d{1,18})?", text, re.ASCII):
        number = float(text) if "." in text else int(text)
        if str(number) == text:
            return number
    return text


class _TooMuchError(ScannerError):
    """The text is too deep or too long. It is raised during reading, so that the rest costs nothing."""


class _ShallowScanner(Scanner):
    """A scanner that refuses deep nesting at once.

    ruamel looks 1,024 characters ahead, and revisits every open bracket for each token on the way.
    """

    def fetch_more_tokens(self) -> None:
        super().fetch_more_tokens()
        # The outermost collection is level 0.
        if self.flow_level + len(self.indents) - 1 > DEEPEST:
            problem = f"nested too deeply, more than {DEEPEST} levels"
            raise _TooMuchError(problem=problem, problem_mark=self.reader.get_mark())


class _CountingComposer(Composer):
    """A composer that gives up as soon as it has seen too many values."""

    nodes = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.nodes += 1
        # Each value may have a key, which is a node too.
        if self.nodes > 2 * MOST_VALUES:
            problem = f"more than {MOST_VALUES} values"
            raise _TooMuchError(problem=problem, problem_mark=self.parser.peek_event().start_mark)
        return super().compose_node(parent, index)


class _Reader:
    """Turns ruamel's nodes into a YamlDocument."""

    def __init__(self, text: str, origin: str) -> None:
        self.text = text
        self.origin = origin
        self.document = YamlDocument(places={(): origin})
        self.values = 0

    def place(self, node: Node) -> str:
        return f"{self.origin}:{node.start_mark.line + 1}"

    def read(self, node: Node, path: KeyPath, depth: int = 0) -> Any:
        self.values += 1
        if self.values > MOST_VALUES or depth > DEEPEST:
            cause = f"more than {MOST_VALUES} values or {DEEPEST} levels, with aliases expanded"
            raise BadInput(f"{self.place(node)}: {cause}.", "Remove the aliases that nest or refer to themselves.")
        if not str(node.tag).startswith(_CORE_TAGS) or "python/" in str(node.tag):
            raise BadInput(f"{self.place(node)}: the tag {node.tag} is not supported.", "Quote the value.")
        if isinstance(node, MappingNode):
            return self._mapping(node, path, depth + 1)
        if isinstance(node, SequenceNode):
            return self._sequence(node, path, depth + 1)
        self.document.bare_negatives.discard(path)  # this value may replace one that `<<` brought
        if getattr(node, "style", None):
            return str(node.value)
        if _ODD_SPACE_AFTER_A_KEY.match(node.value) and self._starts_its_line(node):
            raise _odd_space(self.place(node), node.value)
        if is_negative(node.value):
            self.document.bare_negatives.add(path)
        if str(node.tag) == f"{_CORE_TAGS}str":
            return str(node.value)
        if node.value == "":
            self.document.blank.add(path)
            return None
        value = scalar(node.value)
        if isinstance(value, bool):
            self.document.truth_words[path] = node.value
        return value

    def _starts_its_line(self, node: Node) -> bool:
        """Whether a word stands where a key could. After a key it is plainly a value, whatever it holds."""
        start = node.start_mark.index
        return not self.text[start - node.start_mark.column : start].strip(" -")

    def _sequence(self, node: SequenceNode, path: KeyPath, depth: int) -> list[Any]:
        items = []
        for index, item in enumerate(node.value):
            self.document.places[(*path, index)] = self.place(item)
            items.append(self.read(item, (*path, index), depth))
        return items

    def _mapping(self, node: MappingNode, path: KeyPath, depth: int) -> files.Json:
        merged: files.Json = {}
        own: files.Json = {}
        for key, value in node.value:
            if not isinstance(key.value, str):
                raise BadInput(f"{self.place(key)}: a key must be text.", "Quote a value that starts with {.")
            if not key.style and _ODD_SPACE_AT_A_KEY.search(key.value):
                raise _odd_space(self.place(key), key.value)
            if key.value == "<<" and not key.style:
                sources = value.value if isinstance(value, SequenceNode) else [value]
                for source in reversed(sources):  # of several maps, the first one wins
                    if not isinstance(source, MappingNode):
                        raise BadInput(f"{self.place(key)}: << takes a map.", "Give it the alias of a map.")
                    merged.update(self.read(source, path, depth))
            elif key.value in own:
                first = self.document.places[(*path, key.value)]
                raise BadInput(f"{self.place(key)}: the key '{key.value}' is also at {first}.", "Keep one of them.")
            else:
                self.document.places[(*path, key.value)] = self.place(key)
                own[key.value] = self.read(value, (*path, key.value), depth)
        return merged | own


def _odd_space(place: str, text: str, details: str = "") -> BadInput:
    space = re.findall(_ODD_SPACE, text)[0]
    cause = (
        f"{place}: this line has a {unicodedata.name(space).lower()} (U+{ord(space):04X}), which is no space to YAML."
    )
    return BadInput(cause, "Type a plain space in its place.", details)


def _syntax_error(error: MarkedYAMLError, text: str, origin: str) -> BadInput:
    line = error.problem_mark.line if error.problem_mark else 0
    cause = f"{origin}:{line + 1}: {error.problem}."
    lines = text.split("\n")[: line + 1]
    # After an odd space the parser reads on, and stumbles only on a later line.
    for number, written in enumerate(lines, start=1):
        if _ODD_SPACE_AS_SYNTAX.match(written):
            return _odd_space(f"{origin}:{number}", written, cause)
    tabbed = "\t" in "".join(lines[line:])
    return BadInput(cause, "Use spaces: YAML does not allow tabs here." if tabbed else "Correct the YAML there.")


def parse(text: str, origin: str) -> YamlDocument:
    """The document in a YAML text. `origin` names the text in messages."""
    reader = _Reader(text, origin)
    yaml = YAML(typ="safe", pure=True)
    yaml.Scanner = _ShallowScanner
    yaml.Composer = _CountingComposer
    try:
        root = yaml.compose(text)
    except _TooMuchError as error:
        raise BadInput(f"{origin}:{error.problem_mark.line + 1}: {error.problem}.", "Simplify it.") from None
    except MarkedYAMLError as error:
        raise _syntax_error(error, text, origin) from None
    except YAMLError as error:
        line = text.count("\n", 0, getattr(error, "position", 0))
        raise BadInput(f"{origin}:{line + 1}: {str(error).splitlines()[0]}.", "Correct the YAML there.") from None
    except AssertionError:  # how ruamel refuses the version in a %YAML line
        raise BadInput(f"{origin}: this is not YAML 1.2.", "Remove its %YAML line.") from None
    if root is not None:
        reader.document.data = reader.read(root, ())
    return reader.document


def read(path: Path, text: str | None = None) -> YamlDocument:
    """The document in a file that must hold a map. `text` is the file's content, if it has been read already."""
    shown = short_path(path)
    if text is None:
        text = files.read_text(path)
    document = parse(text, str(shown))
    if not isinstance(document.data, dict):
        cause = "is empty" if document.data is None else "does not hold a map of keys and values"
        raise BadInput(f"{shown}:1: the file {cause}.", "Start it with a line such as `key: value`.")
    return document
