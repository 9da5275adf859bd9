"""Containers, from Python."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bakery import api, aws
from bakery.bake.oci import pipeline
from bakery.core import interrupts, settings
from bakery.recipe.load import load_all


def container(
    recipe: str,
    *,
    out: str | Path | None = None,
    push: str | None = None,
    base: str | None = None,
    set: str | Sequence[str] = (),
    force: bool = False,
    refresh_base: bool = False,
    **options: Any,
) -> pipeline.ContainerResult:
    """Bake or reuse the user-space half of a recipe as a container, and write or push it if asked."""
    chosen = settings.load(**options)
    [loaded] = load_all([recipe], api.overrides(set))
    flags = pipeline.Options(
        out=None if out is None else Path(out),
        push=push,
        base=base,
        force=force,
        refresh_base=refresh_base,
        overridden=bool(set),
    )
    with aws.explained(), interrupts.interruptible():
        return pipeline.build(loaded, flags, chosen, lambda: api.connect(chosen))
