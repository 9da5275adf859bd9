"""The local cloud's resources: in memory, and one versioned JSON file each."""

import secrets
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from bakery.core import files
from bakery.core.files import Json
from bakery.local.layout import read_document, split_keys
from bakery.local.protocol import Caller

_STORED_KEYS = {"kind": str, "id": str, "account": str, "region": str, "data": dict, "private": dict}


@dataclass(eq=False)
class Resource:
    """One resource. `data` is what AWS's API shows; `private` is what only the local cloud needs."""

    kind: str
    id: str
    account: str
    region: str
    data: Json
    private: Json = field(default_factory=dict)
    unknown: Json = field(default_factory=dict)  # the keys of a later release, which are kept

    @property
    def owner(self) -> Caller:
        return Caller(self.account, self.region)


def new_id(prefix: str) -> str:
    """A random id in AWS's form, such as i-0123456789abcdef0."""
    return f"{prefix}-0{secrets.token_hex(8)}"


class Store:
    """All resources of a cloud. Hold `lock` while reading or changing them, and `save` a change before answering."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.lock = threading.RLock()
        self._tables: dict[str, dict[str, Resource]] = defaultdict(dict)

    def load(self) -> None:
        """Read the resources that earlier servers saved."""
        for path in self.folder.glob("*/*.json"):
            known, unknown = split_keys(read_document(path, _STORED_KEYS), _STORED_KEYS)
            resource = Resource(**known, unknown=unknown)
            self._tables[resource.kind][resource.id] = resource

    def _path(self, resource: Resource) -> Path:
        return self.folder / resource.kind / f"{resource.id}.json"

    def add(self, kind: str, resource_id: str, owner: Caller, data: Json, **private: object) -> Resource:
        """Make and save a resource. Further keyword arguments become its `private` part."""
        resource = Resource(kind, resource_id, owner.account, owner.region, data, private)
        self.save(resource)
        return resource

    def save(self, resource: Resource) -> None:
        known, _ = split_keys(vars(resource), _STORED_KEYS)
        files.write_atomic(self._path(resource), files.dump_versioned(known | resource.unknown), 0o600)
        self._tables[resource.kind][resource.id] = resource

    def remove(self, resource: Resource) -> None:
        self._path(resource).unlink(missing_ok=True)
        self._tables[resource.kind].pop(resource.id, None)

    def get(self, kind: str, resource_id: str) -> Resource | None:
        return self._tables[kind].get(resource_id)

    def all(self, kind: str, owner: Caller | None = None) -> list[Resource]:
        """The resources of a kind: everyone's, or those of one account in one region."""
        table = list(self._tables[kind].values())
        if owner is None:
            return table
        return [found for found in table if found.account == owner.account and found.region == owner.region]
