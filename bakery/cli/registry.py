"""Commands on images."""

from typing import Annotated, Literal

import typer

from bakery.cli.app import Image, command, table, this


@command()
def images(recipe: Annotated[str | None, typer.Argument(help="Only this recipe's.")] = None) -> None:
    """List the boot-tested images, by recipe and version."""
    from bakery.registry import channels
    from bakery.registry import images as registry

    cloud = this.cloud()
    names: dict[str, list[str]] = {}
    for (_, channel), ami_id in sorted(channels.pointers(cloud, recipe).items()):
        names.setdefault(ami_id, []).append(channel)
    found = registry.ready(cloud, recipe)
    rows = [image.summary() | {"channels": names.get(image.ami_id, [])} for image in found]
    lines = ([r["recipe"], r["version"], r["ami_id"], r["created"], ",".join(r["channels"])] for r in rows)
    this.show(rows, table(("recipe", "version", "ami", "created", "channels"), lines))


@command()
def show(image: Image, log: Annotated[bool, typer.Option("--log", help="Print the bake's log.")] = False) -> None:
    """Show an image's manifest: base, components, checks and times. --json adds every package."""
    from bakery.registry import describe
    from bakery.registry import resolve as resolving
    from bakery.registry.record import Record, folder

    cloud = this.cloud()
    found, record = resolving.resolve(cloud, image), Record(cloud)
    if log:
        text = record.text(f"{folder(found.recipe, found.version)}/build.log") or ""
        return this.show(found.summary() | {"log": text}, text)
    shown = {"schema": 1, **record.manifest(found.recipe, found.version), **found.summary()}
    return this.show(shown, describe.text(shown))


@command()
def resolve(
    image: Image, format: Annotated[Literal["id", "name", "env"], typer.Option(help="What to print.")] = "id"
) -> None:
    """Print an image in the form that a launcher takes."""
    from bakery.registry import resolve as resolving

    found = resolving.resolve(this.cloud(), image)
    forms = {"id": found.ami_id, "name": found.name, "env": resolving.launcher_variables(found)}
    this.show(found.summary(), forms[format])
