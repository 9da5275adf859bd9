"""`bakery.Cluster`: a cluster that finds its own settings and cloud."""

import secrets
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, Self

from bakery import api, aws
from bakery.bench.health import examine
from bakery.cluster import cluster, model
from bakery.cluster.health import NodeReport
from bakery.core import interrupts, settings
from bakery.registry.images import Image


class Cluster(cluster.Cluster):
    """Nodes that were launched together or adopted. Get one with `launch` or `get`."""

    @classmethod
    def launch(
        cls,
        name: str | None = None,
        *,
        image: str | Image,
        nodes: int | None = None,
        instance_type: str | None = None,
        groups: Sequence[str] = (),
        **options: Any,
    ) -> Self:
        """Launch a cluster as `bakery cluster up` does.

        The options are that command's (`spot`, `ttl`, `setup` as text, ...) or settings.
        """
        own_names = {field.name for field in fields(model.ClusterSpec)}
        own = {key: value for key, value in options.items() if key in own_names}
        as_settings = {key: value for key, value in options.items() if key not in own_names}
        if not name:
            name = f"cluster-{secrets.token_hex(3)}"
        image_name, chosen = api.locate(image, as_settings)
        spec = model.ClusterSpec(name, image_name, model.groups(nodes, instance_type, groups), **own)
        with aws.explained(), interrupts.interruptible():
            return cls.up(api.connect(chosen), spec)

    @classmethod
    def get(cls, name: str, **options: Any) -> Self:
        """The cluster of this name, whether it was launched or adopted."""
        chosen = settings.load(**options)
        with aws.explained():
            return cls.find(chosen, lambda: api.connect(chosen), name)

    def health(self) -> list[NodeReport]:
        """Check each node as `bakery cluster health` does. A sick node raises nothing: its report is not `healthy`."""
        return examine(self)
