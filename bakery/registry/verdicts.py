"""Verdicts: what gates found about an image. `stable_policy` says which of them counts."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from bakery.core.files import Json
from bakery.recipe.gate import Gate
from bakery.registry.document import Document, Instant, Status
from bakery.registry.manifest import CheckEntry
from bakery.registry.record import Record, folder


class NodeCheck(CheckEntry):
    """How one of the image's checks ended on one node of the gate."""

    rank: int = Field(description="The node that it ran on.")


class Pair(Document):
    """The figures of both images, one after the other on the same nodes."""

    candidate: float = Field(description="The median of the image's repeats.")
    stable: float = Field(description="The median of `stable`'s repeats.")


class Comparison(Document):
    """An image's figure as a fraction of `stable`'s."""

    kind: Literal["paired", "stored"] = Field(
        description="`paired` if `stable` was measured on the same nodes, and `stored` if its figure is an earlier one."
    )
    ratio: float = Field(description="The image's figure divided by `stable`'s. Below 1 it is slower.")
    low: float = Field(description="The lower end of the ratio's interval. For `stored`, the slowest repeat's ratio.")
    high: float = Field(description="The upper end of the ratio's interval. For `stored`, the fastest repeat's ratio.")
    against: str = Field(description="The version that was `stable`.")
    stable_value: float = Field(description="The figure of that version.")
    pairs: list[Pair] = Field([], description="For `paired`, each pair in its order.")


class NodeHealth(Document):
    """What the health checks found on one node of the gate."""

    rank: int = Field(description="The node's number in the cluster.")
    id: str = Field(description="The node's instance id.")
    healthy: bool = Field(description="Whether there are no findings.")
    findings: list[str] = Field(description="Its faults under the image, in sentences.")
    warnings: list[str] = Field([], description="What needs attention although it is no fault.")
    under_stable: list[str] | None = Field(None, description="Its faults under `stable`, if that was tried.")


# What a verdict other than a pass is due to.
Cause = Literal["image", "node", "noise", "capacity"]


class Verdict(Document):
    """What one run of a gate found."""

    verdict: Status = Field(description="`passed`, `failed` or `untested`.")
    reasons: list[str] = Field(description="Why, in sentences.")
    warnings: list[str] = Field(description="What needs attention although it decided nothing.")
    proves_efa: bool = Field(description="Whether it shows that traffic between nodes on AWS went over EFA.")
    when: Instant = Field(description="The time, in UTC.")
    who: str = Field(description="The ARN of who ran the gate.")
    gate: Json = Field(description="The gate's options, as in a recipe.")
    gate_name: str | None = Field(None, description="The gate's name, if the recipe has `gates`.")
    recipe_gates: dict[str, Json] = Field({}, description="If the recipe has `gates`, the options of all, by name.")
    target: str | None = Field(
        None, description="The instance type that the gate was for, if it names none. Older verdicts lack it."
    )
    value: float | None = Field(description="The figure that was judged, or null if there was none.")
    unit: str | None = Field(description="The figure's unit, or null if nothing was measured.")
    cost: float | None = Field(description="What the nodes cost in US dollars, or null if that is unknown.")
    result: str | None = Field(description="The `id` of the benchmark's result, or null if nothing was measured.")
    overridden: bool = Field(description="Whether `--set` changed the gate.")
    checks: list[NodeCheck] = Field([], description="The image's checks on each node. Older verdicts lack them.")
    comparison: Comparison | None = Field(None, description="The comparison with `stable`, where there was one.")
    health: list[NodeHealth] = Field([], description="Each node's health. Older verdicts lack it.")
    cause: Cause | None = Field(
        None, description="`image` for a failure; `node`, `noise` or `capacity` for `untested`. Older verdicts lack it."
    )

    @property
    def passed(self) -> bool:
        return self.verdict == "passed"

    @property
    def failed(self) -> bool:
        return self.verdict == "failed"

    @property
    def is_of_the_first_release(self) -> bool:
        """Whether release 0.1.0 stored it."""
        return "checks" not in self.model_fields_set

    @property
    def explanation(self) -> list[str]:
        """The reasons, with a failure's cause first. Release 0.1.0 stored a regression after the good news."""
        match self.reasons:
            case [figure, comparison, *_] if self.failed and "a regression beyond" in comparison:
                if "below the floor" not in figure and comparison.startswith("That is"):
                    return ["There is a regression against stable.", *self.reasons]
        return self.reasons

    def given_by(self) -> Gate | None:
        """The gate that gave this verdict, with its instance type filled in. None if its options cannot be read."""
        if "suite" not in self.gate:  # every release stores it, so the defaults must not stand in for what is lost
            return None
        gate = Gate.from_record(self.gate)
        return gate.on(self.target) if gate else None


class VerdictFile(Document):
    """An image's verdicts.json."""

    verdicts: list[Verdict] = Field(description="Every verdict on the image, oldest first.")


def standing(verdicts: Sequence[Verdict]) -> Verdict | None:
    """The newest of these verdicts that passed or failed, since `untested` says nothing about the image."""
    for verdict in reversed(verdicts):
        if verdict.verdict != "untested":
            return verdict
    return None


def _key(recipe: str, version: str) -> str:
    return f"{folder(recipe, version)}/verdicts.json"


def _parse(record: Record, recipe: str, version: str, data: Json | None) -> VerdictFile:
    """One damaged verdict refuses them all: passing over a failure would let an earlier pass count."""
    if data is None:
        return VerdictFile(verdicts=[])
    remedy = f"Restore it from a backup, or delete it and run `bakery qualify {recipe}:{version}`."
    return VerdictFile.parse(data, record.url(_key(recipe, version)), remedy)


def read(record: Record, recipe: str, version: str) -> list[Verdict]:
    """An image's verdicts, oldest first."""
    return _parse(record, recipe, version, record.read(_key(recipe, version))).verdicts


def add(record: Record, recipe: str, version: str, verdict: Verdict) -> None:
    """Append a verdict, once however often the write is retried."""

    def append(data: Json | None) -> Json:
        known = _parse(record, recipe, version, data)
        if verdict.plain() in [earlier.plain() for earlier in known.verdicts]:
            return known.plain()
        return known.model_copy(update={"verdicts": [*known.verdicts, verdict]}).plain()

    record.update(_key(recipe, version), append)
