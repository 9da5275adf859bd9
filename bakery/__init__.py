"""Bake, test and release AWS machine images for EFA and NCCL."""

import importlib
from typing import TYPE_CHECKING, Any

from bakery.core.errors import BadInput, BakeryError, NoCapacity

if TYPE_CHECKING:
    from bakery.api import build, resolve
    from bakery.api.cluster import Cluster

__all__ = ["BadInput", "BakeryError", "Cluster", "NoCapacity", "build", "resolve"]


def __getattr__(name: str) -> Any:
    # Lazily, so that `import bakery` and `bakery --help` do not load boto3.
    if name in __all__:
        return getattr(importlib.import_module("bakery.api.cluster" if name == "Cluster" else "bakery.api"), name)
    raise AttributeError(f"module 'bakery' has no attribute '{name}'")
