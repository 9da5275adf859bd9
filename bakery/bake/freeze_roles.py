"""The roles of a bake as frozen copies, with the roles, collections and plugins that they use."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bakery.bake.spec import FrozenDependency, FrozenRole
from bakery.core.frozen import FrozenFile, FrozenTree, Reader
from bakery.recipe.galaxy.fetched import Fetched
from bakery.recipe.role_order import Role

if TYPE_CHECKING:
    from bakery.recipe.dependencies.model import Renaming


def of(
    roles: Sequence[Role], given: Mapping[str, Any], galaxy: Fetched, reader: Reader
) -> tuple[tuple[FrozenRole, ...], tuple[FrozenDependency, ...]]:
    """The roles and their dependencies. `given` are the recipe's `vars`, which may name a role."""
    listed = tuple(FrozenRole(role.name, role.kind, reader.tree(role.folder), role.archive_variable) for role in roles)
    if all(role.kind == "shipped" for role in roles):  # they use nothing but ansible-core and each other
        return listed, ()
    from bakery.recipe.dependencies import package_use, scan

    found = scan.of(roles, given, galaxy, reader)
    dependencies = []
    for each in sorted(found.dependencies, key=lambda dependency: dependency.place):
        files = renamed(reader.tree(each.folder, latitude=each.latitude), found.renamings)
        dependencies.append(FrozenDependency(each.kind, each.name, each.place, files, each.version))
    needy = package_use.places(found)
    frozen_roles = tuple(
        replace(copy, files=renamed(copy.files, found.renamings), needs_package_lists=role.place in needy)
        for role, copy in zip(roles, listed, strict=True)
    )
    return frozen_roles, tuple(dependencies)


def renamed(tree: FrozenTree, renamings: Mapping[Path, Collection[Renaming]]) -> FrozenTree:
    """The tree with the place of the bake's copy for each path to a role, and with full names for modules."""
    files = []
    for file in tree:
        own = renamings.get(file.source) if file.source else None
        files.append(_renamed(file, own) if own else file)
    return tuple(files)


def _renamed(file: FrozenFile, renamings: Collection[Renaming]) -> FrozenFile:
    text = file.read().decode(errors="surrogateescape")
    lines = text.splitlines(keepends=True)
    # From the end, so that the earlier places stay right.
    for renaming in sorted(renamings, key=lambda each: (each.line, each.column), reverse=True):
        start = sum(map(len, lines[: renaming.line - 1])) + renaming.column
        text = text[:start] + text[start:].replace(renaming.old, renaming.new, 1)
    content = text.encode(errors="surrogateescape")
    return replace(file, content=content, sha256=hashlib.sha256(content).hexdigest())
