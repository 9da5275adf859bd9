"""Keeping secrets out of logs, manifests and W&B."""

import os
import re
from collections.abc import Iterator
from typing import Any

MASK = "[redacted]"

_SECRET_NAME = re.compile(
    r"(^|[_.-])(secret|token|password|passwd|passphrase|credentials?|(api|access|private|license)_?key)"
    r"($|[_.-](?!file|path|url|name|dir))",
    re.IGNORECASE,
)
_SHAPES = re.compile(
    r"(?<=://)[^/\s@'\"]+(?=@)"  # user and password in a URL
    r"|(?:(?<=X-Amz-Signature=)|(?<=X-Amz-Security-Token=)|(?<=X-Amz-Credential=))[^&\s'\"]+"
    r"|\b(?:AKIA|ASIA)[0-9A-Z]{16}\b"
)
_SECRET_IN_A_QUERY = re.compile(r"""([?&](?:sig|[\w-]{0,30}(?:token|signature|credential))=)[^&\s'"]+""", re.IGNORECASE)
# Nothing inside such a file need show that it is a secret.
_SECRET_FILE = re.compile(
    r"(^|/)(\.?(netrc|pgpass|htpasswd|npmrc|pypirc|env(\.[^/]*)?)|g?shadow|id_\w+|[^/]*\.(key|pem|env|keytab))$"
    r"|(^|/)\.(ssh|aws|gnupg|docker|kube)/"
)
_KEYS_AND_TOKENS = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY|\b(?:hf_|gh[pousr]_)[A-Za-z0-9]{30}")
# A name, and a value that is written out: one that starts with $ comes from elsewhere.
_ASSIGNMENT = re.compile(r"""(?<![\w.-])([\w.-]+)["']?[ \t]*[=:][ \t]*["']?[^\s$"']{6}""")
# Masking a shorter value would garble ordinary words and numbers.
_SHORTEST = 6
_known: set[str] = set()


def remember(*values: str | None) -> None:
    """Mask these values from now on, wherever they appear."""
    _known.update(value for value in values if value and len(value) >= _SHORTEST)


def secrets_in(data: Any, secret: bool = False) -> Iterator[str]:
    """The texts that stand under a key whose name says that they are secret."""
    if isinstance(data, dict):
        for key, value in data.items():
            yield from secrets_in(value, secret or is_secret_name(str(key)))
    elif isinstance(data, list | tuple):
        for value in data:
            yield from secrets_in(value, secret)
    elif secret and not isinstance(data, bool | None):
        yield str(data)
        yield from str(data).splitlines()


def text(words: str) -> str:
    """The text with every remembered secret, and all that has the shape of one, masked."""
    for secret in sorted(_known, key=len, reverse=True):
        words = words.replace(secret, MASK)
    words = _SHAPES.sub(MASK, words)
    return _SECRET_IN_A_QUERY.sub(rf"\1{MASK}", words)


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def is_secret_file(path: str) -> bool:
    """Whether a file's name or folder says that it is a secret."""
    return bool(_SECRET_FILE.search(path)) or any(map(is_secret_name, path.split("/")))


def holds_secret(source: str) -> bool:
    """Whether a script or file holds a secret. Masking would break it, so it is kept whole or not at all."""
    if text(source) != source or _KEYS_AND_TOKENS.search(source):
        return True
    return any(is_secret_name(name) for name in _ASSIGNMENT.findall(source))


def data(value: Any, secret: bool = False) -> Any:
    """A copy of nested data with its texts masked, and with all under a secret's name masked whole."""
    if isinstance(value, dict):
        return {key: data(item, secret or is_secret_name(str(key))) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [data(item, secret) for item in value]
    if secret and not isinstance(value, bool | None):
        return MASK
    if isinstance(value, str):
        return text(value)
    return value


def entries(by_name: dict[str, Any]) -> dict[str, Any]:
    """Each entry masked by itself, since a component or an archive is no secret for being called `vault_token`."""
    return {name: data(entry) for name, entry in by_name.items()}


def remember_environment() -> None:
    """Remember the value of each environment variable whose name says that it is secret."""
    remember(*secrets_in(dict(os.environ)))


def stored(name: str, body: str) -> str:
    """What is stored of a file with this name. JSON has been masked as data by whoever made it."""
    return body if name.endswith(".json") else text(body)
