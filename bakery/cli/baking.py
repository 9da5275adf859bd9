"""Commands on recipes."""

from pathlib import Path
from typing import Annotated

import typer

from bakery.cli.app import command, table, this
from bakery.core.errors import BadInput, BakeryError
from bakery.core.units import dollars


def _recipe_names(incomplete: str) -> list[str]:
    from bakery.recipe import merge

    return sorted(name for name in merge.available() if name.startswith(incomplete))


Name = Annotated[str, typer.Argument(help="A recipe's name or path.", autocompletion=_recipe_names)]
Names = Annotated[list[str] | None, typer.Argument(help="Recipes' names or paths.", autocompletion=_recipe_names)]
All = Annotated[bool, typer.Option("--all", help="Every recipe of ./recipes, or if it has none, every shipped one.")]
Sets = Annotated[
    list[str] | None, typer.Option("--set", metavar="[RECIPE:]KEY=VALUE", help="Override a key; repeatable.")
]
Force = Annotated[bool, typer.Option("--force", help="Bake the named recipes even if nothing changed.")]
RefreshBase = Annotated[bool, typer.Option("--refresh-base", help="Move the base's pin to the newest image.")]
Kernel = Annotated[
    bool, typer.Option("--kernel", help="With --local: build the kernel modules too, and boot-test under QEMU.")
]


def chosen(names: list[str] | None, everything: bool) -> list[str]:
    from bakery.recipe import merge

    if names and everything:
        raise BadInput("Both recipes and --all are given.", "Give one or the other.")
    return merge.of_project() if everything else names or []


@command()
def recipes(
    name: Annotated[str | None, typer.Argument(help="Show this one, merged.")] = None, set: Sets = None
) -> None:
    """List the recipes, or show one with all that it extends and inherits."""
    import json

    from bakery.core import assets, redact
    from bakery.recipe import merge
    from bakery.recipe.load import load

    if name:
        resolved = redact.data(load(name, set or ()).resolved())
        return this.show(resolved, json.dumps(resolved, indent=2, ensure_ascii=False))
    rows = []
    for stem, path in sorted(merge.available().items()):
        row = {"recipe": stem, "name": stem, "path": str(path), "shipped": path.is_relative_to(assets.RECIPES)}
        try:
            recipe = load(str(path))
        except BakeryError as error:
            rows.append(row | {"error": error.message, "description": f"error: {error.message.splitlines()[0]}"})
            continue
        facts = {"os": recipe.system.name, "arch": recipe.target.arch, "parent": recipe.parent and recipe.parent.name}
        rows.append(row | facts | {"description": recipe.spec.description})
    columns = ("recipe", "os", "arch", "parent", "description")
    return this.show(rows, table(columns, ([row.get(column) for column in columns] for row in rows)))


@command()
def schema() -> None:
    """Print the JSON Schema of recipes, for editors."""
    from bakery.recipe.schema import json_schema

    this.json = True
    this.show(json_schema(), "")


@command()
def check(recipes: Names = None, all: All = False, set: Sets = None) -> None:
    """Check that the versions go together. Needs no network and no credentials."""
    from dataclasses import asdict

    from bakery.recipe import check as checking

    found = checking.by_name(chosen(recipes, all), set or (), everything=all)
    rows = [{"recipe": name, "findings": list(map(asdict, findings))} for name, findings in found.items()]
    this.show(rows, "\n".join(checking.text(name, findings) for name, findings in found.items()))
    if any(finding.severity == "error" for findings in found.values() for finding in findings):
        raise typer.Exit(BadInput.exit_code)


@command()
def lock(
    recipes: Names = None,
    all: All = False,
    update: Annotated[bool, typer.Option("--update", help="Move every pin to the newest that fits.")] = False,
    refresh_base: RefreshBase = False,
) -> None:
    """Pin base images, archives and packages in bakery.lock, and print what moved."""
    from bakery.bake.plan import in_order
    from bakery.recipe.load import load_all
    from bakery.recipe.lock import pinning

    loaded, settings = load_all(chosen(recipes, all)), this.settings()
    by_id = {bool(recipe.chain[0].spec.base.ami) for recipe in loaded} == {True}
    cloud = None if by_id and not settings.local else this.cloud()
    pinner = pinning.Pinner(settings, cloud, update, refresh_base)
    moved = pinning.lock(pinner, in_order(loaded, bool(cloud and cloud.is_local)))
    lines = [f"{name}: {move}" for name, moves in moved.items() for move in moves or ["nothing moved"]]
    this.show([{"recipe": name, "moved": moves} for name, moves in moved.items()], "\n".join(lines))


@command()
def plan(
    recipes: Names = None,
    all: All = False,
    set: Sets = None,
    force: Force = False,
    refresh_base: RefreshBase = False,
    kernel: Kernel = False,
) -> None:
    """Say what a build would bake or reuse, and why. Changes nothing."""
    from bakery.bake import plan as planning
    from bakery.recipe import check as checking
    from bakery.recipe.load import load_all
    from bakery.recipe.lock.pinning import Pinner

    loaded = load_all(chosen(recipes, all), set or ())
    if kernel:
        loaded = planning.with_own_kernels(loaded, this.settings())
    checking.require(loaded)
    cloud = this.cloud()
    steps = planning.plan(cloud, loaded, Pinner(cloud.settings, cloud, refresh_base=refresh_base, lenient=True), force)
    rows = [step.summary() | planning.estimate(cloud, step) for step in steps]
    lines = (
        [r["recipe"], r["action"], r["base_ami_id"], r["fingerprint"][:12], dollars(r["cost"]), r["reason"]]
        for r in rows
    )
    this.show(rows, table(("recipe", "action", "base", "fingerprint", "cost", "reason"), lines))


@command()
def render(recipe: Name, out: Annotated[Path, typer.Option(help="The folder to write.")], set: Sets = None) -> None:
    """Write the Packer template, playbook and roles. Needs no credentials if `base.ami` is set."""
    from bakery.bake.ami import render as rendering
    from bakery.recipe.load import load

    loaded, settings = load(recipe, set or ()), this.settings()
    cloud = None if loaded.spec.base.ami and not settings.local else this.cloud()
    written = rendering.render(settings, cloud, loaded, out)
    this.show({"recipe": loaded.name, "template": str(written)}, str(written))


@command()
def build(
    recipes: Names = None,
    all: All = False,
    set: Sets = None,
    force: Force = False,
    keep_builder: Annotated[bool, typer.Option("--keep-builder", help="Keep a failing instance.")] = False,
    refresh_base: RefreshBase = False,
    channel: Annotated[str | None, typer.Option(metavar="NAME", help="Also point this channel at it.")] = None,
    jobs: Annotated[
        int | None, typer.Option("--jobs", "-j", min=1, metavar="N", help="Bakes at once. Default: 1, or 4 with --all.")
    ] = None,
    kernel: Kernel = False,
) -> None:
    """Bake, boot-test and register images, parents first. Reuses an image if nothing changed."""
    from bakery import api

    how = {
        "force": force,
        "keep_builder": keep_builder,
        "refresh_base": refresh_base,
        "channel": channel,
        "kernel": kernel,
        "jobs": jobs or (4 if all else 1),
    }
    built = api.build(*chosen(recipes, all), set=set or (), **{**how, **this.flags})
    lines = (
        [image.name, image.ami_id, image.region, "reused" if image.reused else "baked", dollars(image.cost)]
        for image in built
    )
    this.show([image.summary() for image in built], table(("name", "ami", "region", "outcome", "cost"), lines))
