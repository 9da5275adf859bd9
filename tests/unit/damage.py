"""The ways in which a stored document gets damaged."""

import json

WRONG_VALUES = [None, "", "text", -1, 1e308, 10**30, float("nan"), True, [], [None], {}, {"a": None}]


def whole(body):
    """The document damaged as a file, by the name of the damage."""
    return {
        "empty": b"",
        "truncated": body[: len(body) // 2],
        "not UTF-8": body.replace(b"e", b"\xe9"),
        "half a character": body.replace(b'": "', b'": "\\ud800'),
        "a list": b"[]",
        "a number": b"7",
        "only its format": b'{"schema": 1}',
        "an endless format": b'{"schema": Infinity}',
        "too deep": b"[" * 100_000,
        "of the wrong shape": json.dumps({key: [[]] for key in json.loads(body)} | {"schema": 1}).encode(),
    }


def in_one_value(body):
    """The document with each of its values in turn removed, or replaced by each of the wrong ones."""
    for path in _paths(json.loads(body)):
        for value in [..., *WRONG_VALUES]:
            document = holder = json.loads(body)
            for key in path[:-1]:
                holder = holder[key]
            if value is ...:
                del holder[path[-1]]
            else:
                holder[path[-1]] = value
            yield f"{path} = {value!r}", json.dumps(document).encode()


def _paths(data, path=()):
    if isinstance(data, dict | list):
        for key in data if isinstance(data, dict) else range(len(data)):
            yield (*path, key)
            yield from _paths(data[key], (*path, key))
