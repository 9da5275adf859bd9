"""Recipes and their parents: the order in which they are locked, planned and baked."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from graphlib import TopologicalSorter
from typing import TypeVar

from bakery import aws
from bakery.core import interrupts
from bakery.core.errors import BakeryError
from bakery.recipe.model import Recipe

T = TypeVar("T")


def with_parents(recipes: Sequence[Recipe], local: bool) -> list[Recipe]:
    """The recipes and their parents, each once and parents first, as they are baked on AWS or on the local cloud."""
    by_name = {link.name: link for recipe in recipes for link in recipe.for_cloud(local).chain}
    return list(by_name.values())


def parents_first(recipes: Sequence[Recipe], work: Callable[[Recipe, T | None], T], jobs: int) -> list[T]:
    """Do the work for each recipe, `jobs` at once, giving it the result for its parent.

    A failure stops only that recipe's descendants, and is raised when the rest is done.
    """
    by_name = {recipe.name: recipe for recipe in recipes}
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for recipe in recipes:
        sorter.add(recipe.name)
        if recipe.parent:
            sorter.add(recipe.name, recipe.parent.name)
    sorter.prepare()

    results: dict[str, T] = {}
    failures: list[BakeryError] = []
    running: dict[Future[T], str] = {}
    with interrupts.side_by_side(jobs) as start:
        while True:
            for name in sorter.get_ready():
                recipe = by_name[name]
                parent = results[recipe.parent.name] if recipe.parent else None
                running[start(partial(work, recipe, parent))] = name
            if not running:
                break
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                name = running.pop(future)
                try:
                    results[name] = future.result()
                except aws.FAILURES as error:
                    failures.append(aws.explain(error))
                else:
                    sorter.done(name)
    if len(failures) > 1:
        raise BakeryError(f"{len(failures)} recipes failed.", details="\n\n".join(map(str, failures)))
    if failures:
        raise failures[0]
    return [results[recipe.name] for recipe in recipes]
