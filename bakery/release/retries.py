"""How often the nightly run pays for a gate that keeps ending `untested`."""

from collections.abc import Sequence

from bakery.recipe.gate import Gate
from bakery.registry.images import Image
from bakery.registry.verdicts import Verdict

TRIES_A_NIGHT = 2
TRIES_IN_ALL = 6

_REMEDIES = {
    "noise": "Raise the gate's `repeats`, `max_pairs` or `max_regression`",
    "node": "Try another zone or instance type, and report the nodes to AWS",
    "capacity": "Shorten the gate, or give it a capacity reservation",
}


def other_nodes_may_decide(verdict: Verdict) -> bool:
    """Whether the gate is worth running again at once. Capacity is no more likely a minute later."""
    return verdict.verdict == "untested" and verdict.cause in ("noise", "node")


def used_up(gate: Gate, verdicts: Sequence[Verdict]) -> list[Verdict]:
    """The gate's tries that were paid for and decided nothing. Any change to it, also to `max_pairs`, starts anew."""
    return [verdict for verdict in verdicts if _was_paid_in_vain(verdict) and verdict.given_by() == gate]


def _was_paid_in_vain(verdict: Verdict) -> bool:
    """A lack of capacity costs nothing, unless it cut short a gate whose nodes were running."""
    if verdict.verdict != "untested" or verdict.overridden:
        return False
    had_nodes = verdict.cost is not None or bool(verdict.result or verdict.checks or verdict.health)
    return had_nodes or other_nodes_may_decide(verdict)


def giving_up(image: Image, tries: Sequence[Verdict]) -> str | None:
    """What to tell the recipe's owner, if these tries are all that the gate gets."""
    if len(tries) < TRIES_IN_ALL:
        return None
    last = tries[-1]
    gate = f"The gate {last.gate_name}" if last.gate_name else "The gate"
    return (
        f"{gate} was untested {len(tries)} times on {image.name}, so the nightly run has given it up, and this image "
        f"will not become stable. {_REMEDIES[last.cause or 'capacity']}. A changed gate or a new image is tried again, "
        f"and `bakery qualify {image.recipe}:{image.version} --if-needed --promote` tries now."
    )
