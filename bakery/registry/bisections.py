"""Bisections: what `bakery bisect` found, kept with the first version that it knows to be bad."""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from bakery.core.files import Json
from bakery.registry.document import Document, Instant
from bakery.registry.record import Record, folder

Outcome = Literal["good", "bad", "skip"]
Purpose = Literal["end", "version", "mix", "control"]
CauseKind = Literal["single", "together", "either", "among", "outside", "unknown"]


class Step(Document):
    """One trial: one image on the nodes, judged once."""

    purpose: Purpose = Field(
        description="`end` for GOOD and BAD, `version`, `mix`, or `control` for a trial that tests the nodes."
    )
    version: str = Field(description="The version that was tried. For a mix, the good one that it starts from.")
    changes: list[str] | None = Field(description="For a mix, the names of its changes. Otherwise null.")
    outcome: Outcome = Field(description="`good`, `bad`, or `skip` if the trial could not tell.")
    detail: str = Field(description="Why, in sentences.")
    value: float | None = Field(None, description="The gate's figure, if one was measured.")
    ratio: float | None = Field(None, description="That figure divided by GOOD's on the same nodes.")
    nodes: list[str] = Field(description="The instance ids of its nodes. A mix that failed to bake has none.")
    when: Instant = Field(description="When it ended, in UTC.")
    seconds: float = Field(description="How long it took, with its bake and its swap.")
    discarded: bool = Field(False, description="Whether it does not count, since a control put its nodes in doubt.")

    @property
    def subject(self) -> str:
        """What was tried, in words."""
        if self.changes is None:
            return self.version
        if not self.changes:
            return f"{self.version} baked again"
        return f"{self.version} with {', '.join(self.changes)}"


class Change(Document):
    """One difference between the BuildSpecs of two versions."""

    name: str = Field(description="What changed, such as `component nccl` or `file /etc/nccl.conf`.")
    good: str | None = Field(description="What it is in the last good version, or null if that lacks it.")
    bad: str | None = Field(description="What it is in the first bad version, or null if that lacks it.")


class LeftOut(Document):
    """A version between the ends that was not searched."""

    version: str = Field(description="The version.")
    reason: str = Field(description="Why not, such as `it was pruned`.")


class Bisection(Document):
    """One search for the version, and the change in it, that made a recipe's images bad."""

    id: str = Field(description="The time at which it began, and a random part.")
    recipe: str = Field(description="The recipe.")
    good: str = Field(description="The version that was given as GOOD.")
    bad: str = Field(description="The version that was given as BAD.")
    command: str | None = Field(description="The `--command` with secrets masked, or null if a gate judged.")
    gate_name: str | None = Field(description="The name of the gate that judged, or null.")
    gate: Json | None = Field(description="That gate's options, as in a recipe, or null.")
    unit: str | None = Field(None, description="The unit of the steps' `value`.")
    last_good: str = Field(description="The newest version that was found good.")
    first_bad: str | None = Field(description="The first bad version, or null if skipped trials leave several.")
    suspects: list[str] = Field(min_length=1, description="The versions that may be the first bad one, oldest first.")
    left_out: list[LeftOut] = Field(description="The versions between the ends that were not searched.")
    changes: list[Change] = Field(description="All that changed from `last_good` to `first_bad`.")
    cause: list[Change] = Field(description="Those of `changes` that matter.")
    cause_kind: CauseKind = Field(
        description="`single`; `together` if all of `cause` are needed; `either` if there are several ways to fail; "
        "`among` if they could not be told apart; `outside` if no change of the BuildSpec explains it; or `unknown`."
    )
    failing_sets: list[list[str]] = Field(description="The smallest sets of changes that were seen to fail, by name.")
    conclusion: str = Field(description="The answer, in sentences.")
    notes: list[str] = Field(description="What limits the answer, in sentences.")
    steps: list[Step] = Field(description="Each trial in its order, also those before an interruption.")
    instance_type: str = Field(description="The nodes' type.")
    cost: float | None = Field(description="What nodes and bakes cost in US dollars, or null if that is unknown.")
    when: Instant = Field(description="When it ended, in UTC.")
    who: str = Field(description="The ARN of who ran it.")

    @property
    def kept_with(self) -> str:
        """The version whose record holds it: the oldest that was seen to be bad."""
        return self.suspects[-1]


def _prefix(recipe: str, version: str) -> str:
    return f"{folder(recipe, version)}/bisections/"


def add(record: Record, bisection: Bisection) -> None:
    """Store a bisection. One that was continued replaces its earlier result."""
    record.write(f"{_prefix(bisection.recipe, bisection.kept_with)}{bisection.id}.json", bisection.plain())


def read(record: Record, recipe: str, version: str) -> list[Bisection]:
    """The bisections that ended at this version, oldest first."""
    found = [at(record, key) for key in keys_among(record.keys(_prefix(recipe, version)), recipe, version)]
    return [bisection for bisection in found if bisection]


def keys_among(keys: Iterable[str], recipe: str, version: str) -> list[str]:
    """Those of the record's keys that hold this version's bisections, oldest first."""
    return sorted(key for key in keys if key.startswith(_prefix(recipe, version)) and key.endswith(".json"))


def at(record: Record, key: str) -> Bisection | None:
    """The bisection under a key, or None if there is none."""
    data = record.read(key)
    return None if data is None else Bisection.parse(data, record.url(key), "Restore it from a backup, or delete it.")
