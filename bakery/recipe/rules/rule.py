"""A rule is a function that yields problems. Its name is the rule's, and its docstring is its line in the docs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bakery.recipe.rules.stack import Stack


@dataclass(frozen=True)
class Problem:
    """What a rule found. It is an error unless it is a `warning`."""

    message: str
    fix: str
    warning: bool = False
    source: str = ""  # where its facts come from, if that is not the rule's source


Test = Callable[[Stack], Iterator[Problem]]


@dataclass(frozen=True)
class Rule:
    """A test with the name by which it is waived, what it asks, and where its facts come from."""

    name: str
    description: str
    source: str
    test: Test


class Rules(list[Rule]):
    """The rules of one module, in the order in which they are written."""

    def add(self, source: str) -> Callable[[Test], Test]:
        """A decorator that makes a function a rule. `source` says where the rule's facts come from."""

        def register(test: Test) -> Test:
            self.append(Rule(test.__name__.replace("_", "-"), test.__doc__ or "", source, test))
            return test

        return register
