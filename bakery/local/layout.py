"""Where one local cloud keeps its files, and who it is."""

import base64
import hmac
import os
import secrets
import tempfile
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bakery.core import files


@dataclass(frozen=True)
class Identity:
    """Made once. The secret gives every account its key, and the port stays so that `local env` does."""

    id: str = field(default_factory=lambda: secrets.token_hex(4))
    secret: str = field(default_factory=lambda: secrets.token_hex(32))
    port: int = 0
    ssh_port: int = 22

    def access_key(self, account: str) -> str:
        return f"LOCAL{self.id.upper()}{account}"

    def secret_key(self, account: str) -> str:
        return base64.b32encode(hmac.digest(self.secret.encode(), account.encode(), "sha256")).decode()[:40]

    @property
    def runtime(self) -> Path:
        """Mount points. Not under the home, whose path may hold characters that Podman cannot take."""
        root = "/run" if os.geteuid() == 0 else os.environ.get("XDG_RUNTIME_DIR") or tempfile.gettempdir()
        return Path(root, f"bakery-{self.id}")


@dataclass(frozen=True)
class Layout:
    home: Path

    @property
    def root(self) -> Path:
        return self.home / "local"

    @property
    def identity_file(self) -> Path:
        return self.root / "cloud.json"

    @property
    def pid_file(self) -> Path:
        """Locked for as long as the server lives, so a stale pid is never believed."""
        return self.root / "server.pid"

    @property
    def log(self) -> Path:
        return self.root / "server.log"

    @property
    def misbehaviour_file(self) -> Path:
        return self.root / "misbehaviour.json"

    def misbehaviour_seed(self) -> int | None:
        """None while the cloud behaves well."""
        with suppress(FileNotFoundError):
            return int(files.load_versioned(self.misbehaviour_file.read_text(), self.misbehaviour_file)["seed"])
        return None

    def identity(self) -> Identity:
        return Identity(**files.load_versioned(self.identity_file.read_text(), self.identity_file))

    def save(self, identity: Identity) -> None:
        files.write_atomic(self.identity_file, files.dump_versioned(asdict(identity)), 0o600)
