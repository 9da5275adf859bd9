"""The local cloud's resources: in memory, and one versioned JSON file each."""

import secrets
import threading
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bakery.core import files
from bakery.core.files import Json
from bakery.local.protocol import Caller


@dataclass(eq=False)
class Resource:
    """`data` is what AWS's API shows; `private` is what only the local cloud needs."""

    kind: str
    id: str
    account: str
    region: str
    data: Json
    private: Json = field(default_factory=dict)

    @property
    def owner(self) -> Caller:
        return Caller(self.account, self.region)


def new_id(prefix: str) -> str:
    return f"{prefix}-0{secrets.token_hex(8)}"


class Store:
    """Hold `lock` while reading or changing resources, and `save` each change before answering."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.lock = threading.RLock()
        self._tables: dict[str, dict[str, Resource]] = defaultdict(dict)
        for path in folder.glob("*/*.json"):
            resource = Resource(**files.load_versioned(path.read_bytes(), path))
            self._tables[resource.kind][resource.id] = resource

    def _path(self, resource: Resource) -> Path:
        return self.folder / resource.kind / f"{resource.id}.json"

    def add(self, kind: str, id: str, owner: Caller, data: Json, **private: object) -> Resource:
        resource = Resource(kind, id, owner.account, owner.region, data, private)
        self.save(resource)
        return resource

    def save(self, resource: Resource) -> None:
        files.write_atomic(self._path(resource), files.dump_versioned(asdict(resource)), 0o600)
        self._tables[resource.kind][resource.id] = resource

    def remove(self, resource: Resource) -> None:
        self._path(resource).unlink(missing_ok=True)
        self._tables[resource.kind].pop(resource.id, None)

    def get(self, kind: str, id: str) -> Resource | None:
        return self._tables[kind].get(id)

    def all(self, kind: str, owner: Caller | None = None) -> list[Resource]:
        table = list(self._tables[kind].values())
        if owner is None:
            return table
        return [r for r in table if r.account == owner.account and r.region == owner.region]
