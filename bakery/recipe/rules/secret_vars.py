"""The rule that points from a secret in `vars` to `secrets`."""

from collections.abc import Iterator

from bakery.core import redact
from bakery.recipe.rules.rule import Problem, Rules
from bakery.recipe.rules.stack import Stack

RULES = Rules()
RULE = "secret-vars"


@RULES.add("")
def secret_vars(stack: Stack) -> Iterator[Problem]:
    """No variable looks like a secret. A waiver also lets the value of such a variable stay in the image."""
    for name, value in stack.recipe.written.vars.items():
        if value and redact.shows_signs({name: value}):
            cause = (
                f"vars.{name} looks like a secret. It is masked, but `render` writes it out and a change bakes anew. "
                "The boot test fails if it finds the value in the image."
            )
            fix = (
                f"List {name.upper()} under `secrets`, export it, and use bakery_secrets.{name.upper()} in your role. "
                f"If it is no secret, rename it or add `waive: [{RULE}]`."
            )
            yield Problem(cause, fix, warning=True)
