"""Reading files as people save them, and writing files that survive a crash."""

import codecs
import fcntl
import json
import os
import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from bakery.core.errors import BadInput, BakeryError, Damaged

Json = dict[str, Any]

MIB = 1 << 20
# For what is parsed whole and has no limit of its own, such as a stored document or a role's YAML.
LARGEST_DOCUMENT = 64 * MIB


def read_text(path: Path, limit: int = MIB, *, lenient: bool = False) -> str:
    """A file's text with LF line ends, from UTF-8 or from UTF-16 with a byte order mark.

    With `lenient`, bytes that are not text are replaced and not refused.
    """
    return decode_text(read_bytes(path, limit), path, lenient=lenient)


def read_bytes(path: Path, limit: int = LARGEST_DOCUMENT) -> bytes:
    """A file's bytes. One of more than `limit` bytes is refused unread."""
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            require_at_most(limit, size, path)
            raw = file.read(size + 1)
            if len(raw) > size:  # a pipe, a device or a file that still grows
                return _read_on(file, raw, limit, path)
            return raw
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.", "Check the path.") from error


def _read_on(file: IO[bytes], start: bytes, limit: int, path: Path) -> bytes:
    """Input that does not tell its size waits on disk, so that too much of it is refused without filling memory."""
    import tempfile

    with tempfile.SpooledTemporaryFile(MIB) as waiting:
        waiting.write(start)
        while chunk := file.read(MIB):
            require_at_most(limit, waiting.tell() + len(chunk), path)
            waiting.write(chunk)
        waiting.seek(0)
        return waiting.read()


def require_at_most(limit: int, size: int, origin: object) -> None:
    """Refuse an input of `size` bytes if that is more than `limit`. `origin` names it in the message."""
    if size > limit:
        raise BadInput(f"{origin} is larger than {limit // MIB} MiB.", "Check that it is the file you meant.")


def decode_text(raw: bytes, origin: object, lenient: bool = False) -> str:
    """The text in a file's bytes, as `read_text` gives it. `origin` names the file in messages."""
    encoding = "utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        text = raw.decode(encoding, "replace" if lenient else "strict")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{origin}:{line}: this is not UTF-8 text.", "Save the file as UTF-8.") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def write_atomic(path: Path, content: str | bytes, mode: int = 0o644) -> None:
    """Write a file so that readers see the old one or the new one, whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with drafting(path) as draft, open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Yield a name for a new file, which takes the place of `path` only if the block ends well."""
    draft = path.with_name(f".{secrets.token_hex(6)}.tmp")
    try:
        yield draft
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def dump_versioned(document: Json, schema: int = 1) -> str:
    """A document as the JSON text that is stored, with the number of its format under `schema`."""
    return json.dumps({"schema": schema, **document}, indent=2, ensure_ascii=False) + "\n"


def load_versioned(text: str | bytes, origin: object, schema: int = 1) -> Json:
    """A stored JSON document, refused if a newer release wrote it: saving it again could lose data."""
    try:
        found, document = _format_and_content(text)
    except (ValueError, RecursionError) as error:
        cause = "it is not UTF-8 text" if isinstance(error, UnicodeError) else error
        raise Damaged(f"{origin} is damaged: {cause}.", "Restore it from a backup.") from error
    if found > schema:
        raise BakeryError(f"{origin} has format {found}; this bakery reads up to {schema}.", "Upgrade bakery.")
    return document


def _format_and_content(text: str | bytes) -> tuple[int, Json]:
    if isinstance(text, bytes):
        text = text.decode(json.detect_encoding(text))
    document = json.loads(text)
    if not isinstance(document, dict):
        raise ValueError("it does not hold a map of keys and values")
    if "\\ud" in text.lower():
        json.dumps(document, ensure_ascii=False).encode()  # raises for half a character, which cannot be printed
    found = str(document.pop("schema", None))
    if not re.fullmatch(r"\d+(\.0)?", found):
        raise ValueError("`schema` is missing or not a number")
    return int(found.removesuffix(".0")), document


@contextmanager
def locked(path: Path, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Lock `path`, a folder or a file to create, against other processes and threads.

    `on_wait` is called if someone else holds the lock.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    handle = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDONLY | os.O_CREAT, 0o600)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait()
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)
