"""`bakery.Cluster`: a cluster that finds its own settings and cloud."""

import secrets
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, Self

from bakery import api, aws
from bakery.cluster import cluster, model
from bakery.core import interrupts, settings


class Cluster(cluster.Cluster):
    @classmethod
    def launch(
        cls,
        name: str | None = None,
        *,
        image: str,
        nodes: int | None = None,
        instance_type: str | None = None,
        groups: Sequence[str] = (),
        **options: Any,
    ) -> Self:
        """As `bakery cluster up`. Options are its own (`spot`, `ttl`, `setup` as text, ...) or settings."""
        own = {field.name: options.pop(field.name) for field in fields(model.ClusterSpec) if field.name in options}
        name = name or f"cluster-{secrets.token_hex(3)}"
        spec = model.ClusterSpec(name, image, model.groups(nodes, instance_type, groups), **own)
        with aws.explained(), interrupts.interruptible():
            return cls.up(api.connect(settings.load(**options)), spec)

    @classmethod
    def get(cls, name: str, **options: Any) -> Self:
        """One that exists, launched or adopted."""
        chosen = settings.load(**options)
        with aws.explained():
            return cls.find(chosen, lambda: api.connect(chosen), name)
