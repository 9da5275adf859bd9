"""EC2's query strings and XML, read and written by botocore's own model of the API."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any
from xml.sax.saxutils import escape

import botocore.session

from bakery.core.files import Json


@cache
def model() -> Any:
    """botocore's model of EC2's API."""
    return botocore.session.get_session().get_service_model("ec2")


def parse(action: str, form: Iterable[tuple[str, str]]) -> Json:
    """The arguments as boto3 takes them, with instants and blobs left as text."""
    tree: Json = {}
    for name, value in form:
        *path, leaf = name.split(".")
        node = tree
        for part in path:
            node = node.setdefault(part, {})
        node[leaf] = value
    arguments: Json = _read(model().operation_model(action).input_shape, tree)
    return arguments


def _query_name(name: str, shape: Any) -> str:
    wire = shape.serialization.get("queryName") or shape.serialization.get("name", name)
    return str(wire[0].upper() + wire[1:])


def _read(shape: Any, node: Any) -> Any:
    if shape.type_name == "structure":
        fields = {}
        for name, member in shape.members.items():
            wire_name = _query_name(name, member)
            if wire_name in node:
                fields[name] = _read(member, node[wire_name])
        return fields
    if shape.type_name == "list":
        return [_read(shape.member, node[index]) for index in sorted(node, key=int)]
    if shape.type_name == "boolean":
        return node == "true"
    if shape.type_name in ("integer", "long"):
        return int(node)
    return node


def serialize(action: str, result: Json) -> str:
    """The XML answer for a result in the form that boto3 returns."""
    shape = model().operation_model(action).output_shape
    body = "".join(_write(shape, result)) if shape else "<return>true</return>"
    return f"<{action}Response><requestId>local</requestId>{body}</{action}Response>"


def _write(shape: Any, value: Any) -> Iterator[str]:
    if shape.type_name == "structure":
        for name, item in value.items():
            if item is not None:
                member = shape.members[name]
                tag = member.serialization.get("name", name)
                yield f"<{tag}>{''.join(_write(member, item))}</{tag}>"
    elif shape.type_name == "list":
        for item in value:
            yield f"<item>{''.join(_write(shape.member, item))}</item>"
    elif shape.type_name == "boolean":
        yield "true" if value else "false"
    else:
        yield escape(str(value), {"\r": "&#13;"})
