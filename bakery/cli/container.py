"""`bakery container`."""

from pathlib import Path
from typing import Annotated

import typer

from bakery.cli.app import command, table, this
from bakery.cli.baking import Name, NoCache, Sets


@command()
def container(
    recipe: Name,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write an OCI archive (.tar) or an image for enroot (.sqsh).")
    ] = None,
    push: Annotated[str | None, typer.Option(metavar="REF", help="Push it to HOST/REPOSITORY[:TAG].")] = None,
    base: Annotated[
        str | None, typer.Option(metavar="REF", help="The container image to start from. Default: the system's.")
    ] = None,
    overrides: Sets = None,
    force: Annotated[bool, typer.Option("--force", help="Bake the recipe even if nothing changed.")] = False,
    refresh_base: Annotated[bool, typer.Option("--refresh-base", help="Pull or make the base image again.")] = False,
    no_cache: NoCache = False,
) -> None:
    """Bake the user-space half of a recipe as a container. Needs Podman, and no cloud."""
    from bakery.api import containers

    result = containers.container(
        recipe,
        out=out,
        push=push,
        base=base,
        set=overrides or (),
        force=force,
        refresh_base=refresh_base,
        compile_cache=False if no_cache else None,
        **this.flags,
    )
    lines = [
        table(("name", "digest", "outcome"), [[result.name, result.digest, "reused" if result.reused else "baked"]])
    ]
    if result.out:
        lines.append(f"Wrote {result.out}")
    if result.pushed:
        lines.append(f"Pushed {result.pushed}")
    this.show(result.summary(), "\n".join(lines))
