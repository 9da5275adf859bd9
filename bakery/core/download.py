"""Downloads on this machine, for tools and for first-use checksums."""

import hashlib
from pathlib import Path
from typing import IO
from urllib.parse import unquote, urlsplit

from bakery.core import redact
from bakery.core.errors import BadInput, BakeryError

_TRIES = 3


def local_path(url: str) -> Path | None:
    """The path that a `file:` URL names, or None for any other URL."""
    return Path(unquote(urlsplit(url).path)) if url.startswith("file:") else None


def file_sha256(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.", "Check the path.") from error


def fetch(url: str, sink: IO[bytes] | None = None) -> str:
    """The sha256 of what is at `url`. The bytes of a download are kept only if there is a `sink` for them."""
    if path := local_path(url):
        return file_sha256(path)

    import requests
    import tenacity

    # urllib3's own retries end with the headers, and would not repeat a download whose body breaks off.
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_is_transient),
        stop=tenacity.stop_after_attempt(_TRIES),
        wait=tenacity.wait_incrementing(start=0, increment=0.2),
        reraise=True,
    )
    try:
        return retrying(_fetch_once, url, sink)
    except requests.RequestException as error:
        cause = f"Cannot download {redact.text(url)}."
        raise BakeryError(cause, "Check the version and the network.", redact.text(str(error))) from None


def _is_transient(error: BaseException) -> bool:
    """Whether the network or the server failed, as opposed to the server refusing the request."""
    import requests

    if not isinstance(error, requests.RequestException):
        return False
    return error.response is None or error.response.status_code >= 500


def _fetch_once(url: str, sink: IO[bytes] | None) -> str:
    import requests

    if sink:
        sink.seek(0)
        sink.truncate()
    digest = hashlib.sha256()
    # Uncompressed, so that these are the bytes that the builder will get.
    with requests.get(url, stream=True, timeout=(10, 60), headers={"Accept-Encoding": "identity"}) as reply:
        reply.raise_for_status()
        for chunk in reply.iter_content(1 << 20):
            digest.update(chunk)
            if sink:
                sink.write(chunk)
    return digest.hexdigest()
