"""Where one local cloud keeps its files, and who it is."""

import base64
import hmac
import os
import secrets
import tempfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from bakery.core import files
from bakery.core.errors import BakeryError

_IDENTITY_KEYS = {"id": str, "secret": str, "port": int, "ssh_port": int}


@dataclass(frozen=True)
class Identity:
    """Who a cloud is. Its secret gives every account a key, and its port stays so that `local env` does."""

    id: str = field(default_factory=lambda: secrets.token_hex(4))
    secret: str = field(default_factory=lambda: secrets.token_hex(32))
    port: int = 0
    ssh_port: int = 22
    unknown: files.Json = field(default_factory=dict)  # the keys of a later release, which are kept

    def access_key(self, account: str) -> str:
        """An account's access key, which ends in the account's id."""
        return f"LOCAL{self.id.upper()}{account}"

    def secret_key(self, account: str) -> str:
        return base64.b32encode(hmac.digest(self.secret.encode(), account.encode(), "sha256")).decode()[:40]

    @property
    def runtime(self) -> Path:
        """The folder of mount points. It is not under the home, whose path may hold what Podman cannot take."""
        name = f"bakery-{self.id}"
        if os.geteuid() == 0:
            return Path("/run", name)
        return Path(os.environ.get("XDG_RUNTIME_DIR") or tempfile.gettempdir(), name)


@dataclass(frozen=True)
class Layout:
    """The files of the local cloud that belongs to one BAKERY_HOME."""

    home: Path

    @property
    def root(self) -> Path:
        """The folder that holds all the rest."""
        return self.home / "local"

    @property
    def identity_file(self) -> Path:
        return self.root / "cloud.json"

    @property
    def pid_file(self) -> Path:
        """The server's process id. The file is locked while the server lives, so a stale id is never believed."""
        return self.root / "server.pid"

    @property
    def log(self) -> Path:
        return self.root / "server.log"

    @property
    def catalog_file(self) -> Path:
        """A copy of the catalog.yaml of the last project that had one, since the server runs in another folder."""
        return self.root / "catalog.yaml"

    @property
    def bases_under_way(self) -> Path:
        """A folder with an empty file for each base that the server is making, named after its operating system."""
        return self.root / "making"

    @property
    def misbehaviour_file(self) -> Path:
        return self.root / "misbehaviour.json"

    def misbehaviour_seed(self) -> int | None:
        """The seed that `local misbehave` gave, or None while the cloud behaves well."""
        with suppress(FileNotFoundError):
            return int(read_document(self.misbehaviour_file, {"seed": int})["seed"])
        return None

    def identity(self) -> Identity:
        known, unknown = split_keys(read_document(self.identity_file, _IDENTITY_KEYS), _IDENTITY_KEYS)
        return Identity(**known, unknown=unknown)

    def save(self, identity: Identity) -> None:
        known = {"id": identity.id, "secret": identity.secret, "port": identity.port, "ssh_port": identity.ssh_port}
        files.write_atomic(self.identity_file, files.dump_versioned(known | identity.unknown), 0o600)


def read_document(path: Path, types: Mapping[str, type]) -> files.Json:
    """A stored document, which must have these keys with values of these types."""
    document = files.load_versioned(path.read_bytes(), path)
    for key, expected in types.items():
        if not isinstance(document.get(key), expected):
            raise BakeryError(f"{path} is damaged: {key} is missing or wrong.", "Restore it, or delete it.")
    return document


def split_keys(document: files.Json, names: Collection[str]) -> tuple[files.Json, files.Json]:
    """The part of a stored document that has these keys, and the rest."""
    known = {key: value for key, value in document.items() if key in names}
    unknown = {key: value for key, value in document.items() if key not in names}
    return known, unknown
