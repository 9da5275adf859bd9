"""Commands on recipes."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bakery.cli.app import command, table, this
from bakery.core.errors import BadInput, BakeryError
from bakery.core.units import dollars

if TYPE_CHECKING:
    from bakery.core.files import Json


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
NoCache = Annotated[bool, typer.Option("--no-cache", help="Neither reuse nor store compiled components.")]
Kernel = Annotated[
    bool, typer.Option("--kernel", help="With --local: build the kernel modules too, and boot-test under QEMU.")
]


def chosen(names: list[str] | None, everything: bool) -> list[str]:
    """The recipes that a command is to work on."""
    from bakery.recipe import merge

    if names and everything:
        raise BadInput("Both recipes and --all are given.", "Give one or the other.")
    if everything:
        return merge.of_project()
    return names or []


@command()
def recipes(
    name: Annotated[str | None, typer.Argument(help="Show this one, merged.")] = None, overrides: Sets = None
) -> None:
    """List the recipes, or show one with all that it extends and inherits."""
    import json

    from bakery.recipe import merge
    from bakery.recipe.load import load

    if name:
        resolved = load(name, overrides or ()).without_secrets()
        this.show(resolved, json.dumps(resolved, indent=2, ensure_ascii=False))
        return
    rows = [_recipe_row(stem, path) for stem, path in sorted(merge.available().items())]
    columns = ("recipe", "os", "arch", "parent", "description")
    this.show(rows, table(columns, ([row.get(column) for column in columns] for row in rows)))


def _recipe_row(name: str, path: Path) -> "Json":
    """One line of `bakery recipes`. A recipe that does not load shows its error."""
    from bakery.core import assets
    from bakery.recipe.load import load

    row = {"recipe": name, "name": name, "path": str(path), "shipped": path.is_relative_to(assets.RECIPES)}
    try:
        recipe = load(str(path))
    except BakeryError as error:
        return row | {"error": error.message, "description": f"error: {error.message.splitlines()[0]}"}
    return row | {
        "os": recipe.system.name,
        "arch": recipe.target.arch,
        "parent": recipe.parent.name if recipe.parent else None,
        "description": recipe.written.description,
    }


@command()
def schema() -> None:
    """Print the JSON Schema of recipes, for editors."""
    from bakery.recipe.schema import json_schema

    this.json = True
    this.show(json_schema(), "")


@command()
def check(recipes: Names = None, everything: All = False, overrides: Sets = None) -> None:
    """Find mistakes in recipes, and versions that do not go together. Needs no network and no credentials."""
    from dataclasses import asdict

    from bakery.bake import lint
    from bakery.recipe import rule_check

    found = rule_check.by_name(chosen(recipes, everything), overrides or (), everything=everything, more=lint.findings)
    rows = [{"recipe": name, "findings": list(map(asdict, findings))} for name, findings in found.items()]
    this.show(rows, "\n".join(rule_check.text(name, findings) for name, findings in found.items()))
    if any(finding.severity == "error" for findings in found.values() for finding in findings):
        raise typer.Exit(BadInput.exit_code)


@command()
def lock(
    recipes: Names = None,
    everything: All = False,
    update: Annotated[bool, typer.Option("--update", help="Move every pin to the newest that fits.")] = False,
    refresh_base: RefreshBase = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print what would move, and write nothing.")] = False,
) -> None:
    """Pin base images, archives and packages in bakery.lock, and print what moved."""
    from bakery.bake import family
    from bakery.core import progress
    from bakery.recipe.load import load_all
    from bakery.recipe.lock import pinning

    loaded = load_all(chosen(recipes, everything))
    settings = this.settings()
    # A base that is given by its id needs no pin, and so no credentials.
    needs_cloud = settings.local or not all(recipe.chain[0].written.base.ami for recipe in loaded)
    cloud = this.cloud() if needs_cloud else None
    pinner = pinning.Pinner(settings, cloud, update, refresh_base, dry_run=dry_run)
    moved = pinning.lock(pinner, family.with_parents(loaded, local=cloud is not None and cloud.is_local))
    nothing = "nothing would move" if dry_run else "nothing moved"
    lines = [f"{name}: {move}" for name, moves in moved.items() for move in moves or [nothing]]
    this.show([{"recipe": name, "moved": moves} for name, moves in moved.items()], "\n".join(lines))
    if dry_run:
        progress.note("Nothing was written. Leave out --dry-run to move the pins.")


@command()
def plan(
    recipes: Names = None,
    everything: All = False,
    overrides: Sets = None,
    force: Force = False,
    refresh_base: RefreshBase = False,
    kernel: Kernel = False,
) -> None:
    """Say what a build would bake or reuse, and why. Changes nothing."""
    from bakery.bake import pipeline
    from bakery.recipe.load import load_all

    loaded = load_all(chosen(recipes, everything), overrides or ())
    if kernel:
        loaded = pipeline.with_own_kernels(loaded, this.settings())
    rows = pipeline.preview(this.cloud, loaded, pipeline.Options(force=force, refresh_base=refresh_base))
    lines = (
        [row["recipe"], row["action"], row["base_ami_id"], row["fingerprint"][:12], dollars(row["cost"]), row["reason"]]
        for row in rows
    )
    this.show(rows, table(("recipe", "action", "base", "fingerprint", "cost", "reason"), lines))


@command()
def render(
    recipe: Name, out: Annotated[Path, typer.Option(help="The folder to write.")], overrides: Sets = None
) -> None:
    """Write the Packer template, playbook and roles. Needs no credentials if `base.ami` is set."""
    from bakery.bake.ami import render as rendering
    from bakery.recipe.load import load

    loaded = load(recipe, overrides or ())
    settings = this.settings()
    needs_cloud = settings.local or not loaded.written.base.ami
    written = rendering.render(settings, this.cloud() if needs_cloud else None, loaded, out)
    this.show({"recipe": loaded.name, "template": str(written)}, str(written))


@command()
def build(
    recipes: Names = None,
    everything: All = False,
    overrides: Sets = None,
    force: Force = False,
    keep_builder: Annotated[bool, typer.Option("--keep-builder", help="Keep a failing instance.")] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on, on the kept builder, from the first step that failed or changed.")
    ] = False,
    refresh_base: RefreshBase = False,
    channel: Annotated[str | None, typer.Option(metavar="NAME", help="Also point this channel at it.")] = None,
    jobs: Annotated[
        int | None, typer.Option("--jobs", "-j", min=1, metavar="N", help="Bakes at once. Default: 1, or 4 with --all.")
    ] = None,
    kernel: Kernel = False,
    no_cache: NoCache = False,
) -> None:
    """Bake, boot-test and register images, parents first. Reuses an image if nothing changed."""
    from bakery import api

    if jobs is None:
        jobs = 4 if everything else 1
    built = api.build(
        *chosen(recipes, everything),
        set=overrides or (),
        force=force,
        keep_builder=keep_builder,
        resume=resume,
        refresh_base=refresh_base,
        channel=channel,
        jobs=jobs,
        kernel=kernel,
        compile_cache=False if no_cache else None,
        **this.flags,
    )
    lines = ([image.name, image.ami_id, image.region, image.outcome, dollars(image.cost)] for image in built)
    this.show([image.summary() for image in built], table(("name", "ami", "region", "outcome", "cost"), lines))
