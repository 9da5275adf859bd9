"""Downloads on this machine, for tools and for first-use checksums."""

import hashlib
import time
from pathlib import Path
from typing import IO
from urllib.parse import unquote, urlsplit

from bakery.core import redact
from bakery.core.errors import BadInput, BakeryError

_TRIES = 3


def local_path(url: str) -> Path | None:
    return Path(unquote(urlsplit(url).path)) if url.startswith("file:") else None


def file_sha256(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.", "Check the path.") from error


def fetch(url: str, sink: IO[bytes] | None = None) -> str:
    """The sha256 of what is at `url`. Keeps the bytes only if given a sink."""
    import requests

    if path := local_path(url):
        return file_sha256(path)
    for attempt in range(_TRIES):
        digest = hashlib.sha256()
        if sink:
            sink.seek(0)
            sink.truncate()
        try:
            # Uncompressed, so that these are the bytes that the builder's curl will get.
            with requests.get(url, stream=True, timeout=(10, 60), headers={"Accept-Encoding": "identity"}) as reply:
                reply.raise_for_status()
                for chunk in reply.iter_content(1 << 20):
                    digest.update(chunk)
                    if sink:
                        sink.write(chunk)
            return digest.hexdigest()
        except requests.RequestException as error:
            problem = error
            if error.response is not None and error.response.status_code < 500:
                break
            time.sleep(0.2 * attempt)
    cause = f"Cannot download {redact.text(url)}."
    raise BakeryError(cause, "Check the version and the network.", redact.text(str(problem)))
