"""A rule is a function that yields problems. Its name is the rule's, and its docstring is its line in the docs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bakery.recipe.rules.stack import Stack


@dataclass(frozen=True)
class Problem:
    message: str
    fix: str
    warning: bool = False


Test = Callable[[Stack], Iterator[Problem]]


@dataclass(frozen=True)
class Rule:
    name: str
    source: str
    test: Test


class Rules(list[Rule]):
    def add(self, source: str) -> Callable[[Test], Test]:
        """A decorator. `source` says where the rule's facts come from."""

        def register(test: Test) -> Test:
            self.append(Rule(test.__name__.replace("_", "-"), source, test))
            return test

        return register
