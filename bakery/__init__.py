"""Bake, test and release AWS machine images for EFA and NCCL."""

import importlib
from typing import TYPE_CHECKING, Any

from bakery.core.errors import BadInput, BakeryError, NoCapacity

if TYPE_CHECKING:
    from bakery.api import build, resolve
    from bakery.api.cluster import Cluster
    from bakery.api.containers import container
    from bakery.api.releases import images, promote, qualify, rollback
    from bakery.core.lines import UnfinishedLine

__all__ = [
    "BadInput",
    "BakeryError",
    "Cluster",
    "NoCapacity",
    "UnfinishedLine",
    "build",
    "container",
    "images",
    "promote",
    "qualify",
    "resolve",
    "rollback",
]
_MODULES = {
    "Cluster": "bakery.api.cluster",
    "UnfinishedLine": "bakery.core.lines",
    "build": "bakery.api",
    "container": "bakery.api.containers",
    "images": "bakery.api.releases",
    "promote": "bakery.api.releases",
    "qualify": "bakery.api.releases",
    "resolve": "bakery.api",
    "rollback": "bakery.api.releases",
}


def __getattr__(name: str) -> Any:
    # Lazily, so that `import bakery` and `bakery --help` do not load boto3.
    if name in _MODULES:
        return getattr(importlib.import_module(_MODULES[name]), name)
    raise AttributeError(f"module 'bakery' has no attribute '{name}'")
