"""Masking secrets. All that bakery logs, prints, stores in the record or sends to W&B passes through here.

A secret is masked by its value once that is remembered, and otherwise by the signs in `secret_signs`.
"""

import contextlib
import json
import os
import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote

from bakery.core import secret_signs
from bakery.core.secret_signs import MASK as MASK
from bakery.core.secret_signs import is_secret as is_secret
from bakery.core.secret_signs import is_secret_file as is_secret_file
from bakery.core.secret_signs import is_secret_name as is_secret_name
from bakery.core.spellings import FRAGMENT, Spellings

# Masking a shorter value would garble ordinary words and numbers.
SHORTEST = 6
# How far around a cut `safe_cut` looks. A private key of 4,096 bits is less than half as long.
REACH = 8192

# A name, and a value that is written out: one that starts with $ comes from elsewhere.
_SETTING = re.compile(r"""(?<![\w.-])([\w.-]+)["']?[ \t]*[=:][ \t]*["']?[^\s$"']{6}""")
# A path, a region, an ARN or a server.
_NAME_OF_A_THING = re.compile(
    r"[a-z0-9_.~-]*(/[a-z0-9_.-]+)+/?|[\w./-]*/[\w.-]+\.[a-z]{2,11}|[a-z]{2}(-[a-z]+)+-\d|arn:aws\S+|https?://[\w.:-]+/?"
)
# Programs act on these, and a mask in one could lose an image. They never hold a user's free text.
_IDENTIFIERS = ("recipe", "version", "ami_id", "region", "regions", "channel", "id", "when", "fingerprint", "ssh_user")
# A mask would break a script or a file, so `holds_secret` decides whether one is stored at all.
_KEPT_WHOLE = ("script", "content", "base64")

_known: set[Spellings] = set()
_declared: set[str] = set()
_fragments: set[str] = set()  # of the declared ones


def remember(*values: str | None) -> None:
    """Mask these values from now on, wherever they appear and however they are escaped."""
    for value in filter(None, values):
        for part in (value.strip(), *map(str.strip, value.splitlines())):
            if len(part) >= SHORTEST:
                _known.add(Spellings(part))


def remember_declared(value: str) -> None:
    """As `remember`, for a value that its owner has called secret, however much it looks like an ordinary word."""
    for part in (value.strip(), *secrets_inside(value)):
        remember(part)
        if part not in _declared:
            _declared.add(part)
            _fragments.update(Spellings(part).fragments())


def secrets_inside(value: str) -> list[str]:
    """The secrets in a value that is JSON, as a service account's key is. A role may write them in another layout."""
    with contextlib.suppress(ValueError):
        return [part.strip() for part in secrets_in(json.loads(value)) if is_distinctive(part)]
    return []


def remember_environment() -> None:
    """Remember the value of each environment variable whose name says that it is secret."""
    remember(*secrets_in(dict(os.environ)))


def secrets_in(data: Any, secret: bool = False) -> Iterator[str]:
    """The texts that stand under a key whose name says that they are secret, and the credentials of URLs."""
    if isinstance(data, dict):
        for key, value in data.items():
            yield from secrets_in(value, secret or is_secret(str(key), value))
    elif isinstance(data, list | tuple):
        for value in data:
            yield from secrets_in(value, secret)
    elif secret and not isinstance(data, bool | None):
        yield str(data)
    elif isinstance(data, str):
        yield from map(unquote, secret_signs.secrets_in_url(data))


def is_distinctive(value: str) -> bool:
    """Whether a value is unlikely to turn up by chance, as `changeme`, `1048576` and `us-east-1` would."""
    if _NAME_OF_A_THING.fullmatch(value):
        return False
    is_one_word = re.fullmatch(r"[A-Z]?[a-z]+|[A-Z]+|\d+", value)
    return len(value) >= 16 or (len(value) >= 8 and not is_one_word)


def values(words: str) -> str:
    """The text with every remembered value masked."""
    return _without_fragments(_without(words, list(_known)))


def _without_fragments(words: str) -> str:
    """A log comes line by line, so a secret that a program has wrapped or cut short is never seen whole."""
    if not _fragments:
        return words
    pieces: list[str] = []
    end = 0
    for start in range(len(words) - FRAGMENT + 1):
        if words[start : start + FRAGMENT] in _fragments:
            if start > end or not pieces:
                pieces += [words[end:start], MASK]
            end = start + FRAGMENT
    return "".join(pieces) + words[end:]


def text(words: str) -> str:
    """A log or a message, with every remembered value and all that has the shape of a secret masked."""
    return secret_signs.mask(values(words))


def safe_cut(words: str, position: int) -> int:
    """The place at or shortly before `position` where a cut hides no less from `text` than it finds in the whole."""
    start = max(0, position - 2 * REACH)
    end = position + REACH

    def shown(first: int, last: int) -> str:
        return text(words[first:last]).replace(MASK, "")

    of_the_whole = shown(start, end)
    # Each place is tried as far as an ordinary secret is long, since secrets may follow one another with no gap.
    for distance in [*range(256), *range(256, REACH + 1, 128)]:
        cut = max(0, position - distance)
        if shown(start, cut) + shown(cut, end) == of_the_whole:
            break
    return cut


def result(words: str) -> str:
    """As `text`, for what a program may read. The guess that `ubuntu` is a password must not garble a result."""
    return secret_signs.mask(_without(words, _certain()))


def has_remembered(words: str) -> bool:
    """Whether a text, which may be megabytes long, holds a value that is sure to be a secret."""
    return any(secret.may_be_in(words) and re.search(secret.pattern, words) for secret in _certain())


def _certain() -> list[Spellings]:
    return [known for known in list(_known) if known.value in _declared or is_distinctive(known.value)]


def _without(words: str, secrets: list[Spellings]) -> str:
    # The longest first, since one secret may hold another.
    for secret in sorted(secrets, key=lambda secret: len(secret.value), reverse=True):
        if secret.may_be_in(words):
            words = re.sub(secret.pattern, MASK, words)
    return words


def holds_secret(source: str) -> bool:
    """Whether a script or file holds a secret. Masking would break it, so it is kept whole or not at all."""
    if text(source) != source or re.search("-----BEGIN [A-Z ]*PRIVATE KEY", source):
        return True
    return any(is_secret_name(name) for name in _SETTING.findall(source))


def data(value: Any, secret: bool = False, mask: Callable[[str], str] = text) -> Any:
    """A copy of a user's nested data with its texts masked, and with all under a secret's name masked whole."""
    if isinstance(value, dict):
        return {key: data(item, secret or is_secret(str(key), item), mask) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [data(item, secret, mask) for item in value]
    if secret and not isinstance(value, bool | None):
        return MASK
    if isinstance(value, str):
        return mask(value)
    return value


def shows_signs(value: Any) -> bool:
    """Whether names or shapes show a secret in nested data. Unlike masking, this is the same on every machine."""
    return MASK in str(data(value, mask=secret_signs.mask))


def entries(by_name: dict[str, Any]) -> dict[str, Any]:
    """Each entry masked by itself, since a component or an archive is no secret for being called `vault_token`."""
    return {name: data(entry) for name, entry in by_name.items()}


def document(body: str) -> str:
    """The JSON text of one of our documents or results, with its texts masked. Keys and identifiers stay."""
    if result(body) == body:
        return body
    masked = json.dumps(_with_texts_masked(json.loads(body)), indent=2, ensure_ascii=False)
    return masked + "\n" if body.endswith("\n") else masked


def _with_texts_masked(value: Any) -> Any:
    if isinstance(value, dict):
        spared = _IDENTIFIERS + _KEPT_WHOLE
        return {key: item if key in spared else _with_texts_masked(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_texts_masked(item) for item in value]
    return result(value) if isinstance(value, str) else value


def stored(name: str, body: str) -> str:
    """What may be stored of a document or a log with this file name."""
    return document(body) if name.endswith(".json") else text(body)
