"""YAML as Ansible reads it: version 1.1, through PyYAML, where `yes` is true and 0644 is a number."""

import codecs
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from bakery.core.errors import BadInput

# PyYAML would read it, but Ansible decodes a file before PyYAML sees it.
_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class Unsafe(str):
    """Text that is marked `!unsafe`, and so is no template."""


class Placed(str):
    """Text that knows where it starts in its file. Lines count from 1, and columns from 0."""

    line: int
    column: int


class VaultValue:
    """A `!vault` value, which only Ansible can read."""


class Token(NamedTuple):
    """A scalar, an alias, or the start or end of a collection."""

    kind: str
    anchor: str | None
    tag: str | None
    text: str | None


class _Loader(yaml.CSafeLoader):
    """Knows Ansible's own two tags."""


def _unsafe(loader: _Loader, node: Any) -> Any:
    if isinstance(node, yaml.ScalarNode):
        return Unsafe(node.value)
    if isinstance(node, yaml.SequenceNode):
        return _all_unsafe(loader.construct_sequence(node, deep=True))
    return _all_unsafe(loader.construct_mapping(node, deep=True))


def _all_unsafe(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _all_unsafe(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_all_unsafe(item) for item in value]
    return Unsafe(value) if isinstance(value, str) else value


_Loader.add_constructor("!unsafe", _unsafe)
_Loader.add_constructor("!vault", lambda loader, node: VaultValue())


class _PlacingLoader(_Loader):
    """Gives every text its place."""


def _placed(loader: _Loader, node: Any) -> Placed:
    text = Placed(node.value)
    if node.style in ("|", ">"):  # the text starts below that sign
        text.line, text.column = node.start_mark.line + 2, 0
    else:
        text.line, text.column = node.start_mark.line + 1, node.start_mark.column
    return text


_PlacingLoader.add_constructor("tag:yaml.org,2002:str", _placed)


def load_placed(content: bytes) -> Any:
    """The data in a file of a role, with each text as a `Placed` unless it is `Unsafe`. None if it is not YAML."""
    try:
        return yaml.load(content, _PlacingLoader)
    except (yaml.YAMLError, ValueError):
        return None


def load(content: bytes, origin: object) -> Any:
    """The data in a file of a role."""
    if content.startswith(_UTF_16):
        raise BadInput(f"{origin}:1: this is UTF-16, which Ansible cannot read.", "Save the file as UTF-8.")
    try:
        return yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BadInput(f"{origin}:{line}: {error.problem}.", "Correct the YAML there.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise BadInput(f"{origin}: {str(error).splitlines()[0]}.", "Correct the YAML.") from None


def tokens(content: bytes) -> tuple[Token, ...] | None:
    """What a file means, without its comments, layout and style of quoting. None if Ansible cannot read it."""
    if content.startswith(_UTF_16):
        return None
    try:
        return tuple(_tokens(content))
    except yaml.YAMLError:
        return None


def _tokens(content: bytes) -> Iterator[Token]:
    resolver: Any = yaml.resolver.Resolver()
    for event in yaml.parse(content, _Loader):
        kind = type(event).__name__
        if isinstance(event, yaml.ScalarEvent):
            # The type tells `yes` from "yes". After a tag such as !unsafe, quotes still decide it.
            plain = not event.style
            type_name = resolver.resolve(yaml.ScalarNode, event.value, (plain, not plain))
            yield Token(kind, event.anchor, f"{event.tag} {type_name}", event.value)
        else:
            yield Token(kind, getattr(event, "anchor", None), getattr(event, "tag", None), None)
