"""What a benchmark measures, and what a recipe's gate asks of it."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidationError, field_validator

from bakery.catalog.formats import InstanceTypeName, Name
from bakery.core import units
from bakery.core.errors import suggest
from bakery.core.files import Json
from bakery.core.validation import Model, matching

# The modules of bakery.bench.suites, which lies above this package.
SUITES = ("nccl", "iperf3", "mpi", "fabric", "torch")


def _standard_size(text: str) -> str:
    return units.size_text(units.size_bytes(text))


def _standard_rate(text: str) -> str:
    units.rate_bits(text)  # raises if it is no rate
    return text.lower()


Size = Annotated[str, AfterValidator(_standard_size)]
Rate = Annotated[str, AfterValidator(_standard_rate)]


class Benchmark(Model):
    """A suite with its options, and the nodes that it runs on."""

    suite: Name = Field("nccl", description="nccl, iperf3, mpi, fabric or torch.")
    instance_type: InstanceTypeName | None = Field(None, description="Default: the first target.")
    nodes: int = Field(2, ge=1, description="How many nodes.")
    size: Size | None = Field(
        None, description="The largest message, and the one that is judged. Default: the suite's."
    )
    min_size: Size | None = Field(None, description="The smallest message. Default: the suite's.")
    repeats: int = Field(3, ge=1, le=100, description="The median of these counts.")
    collective: Annotated[str, matching(r"[a-z_]+", "a collective, such as all_gather")] = Field(
        "all_reduce", description="For nccl."
    )
    transport: Literal["efa", "socket"] | None = Field(None, description="For nccl. Default: what NCCL chooses.")
    streams: int = Field(4, ge=1, le=128, description="For iperf3.")
    seconds: int = Field(5, ge=1, le=3600, description="For iperf3.")
    bandwidth: Rate | None = Field(None, description="Cap each node's IP traffic, such as 200mbit.")
    env: Name | None = Field(None, description="For torch: its conda env. Default: pytorch, if there is one.")


class Gate(Benchmark):
    """A benchmark, and the figures that an image has to reach in it."""

    floor: float | None = Field(None, gt=0, description="In Gbit/s for iperf3, else GB/s.")
    max_regression: float = Field(0.05, ge=0, lt=1, description="Against `stable`, as a fraction.")
    compare: Literal["confirm", "paired", "stored"] = Field(
        "confirm", description="When `stable` is measured on the same nodes: before a failure, always, or never."
    )
    max_pairs: int = Field(10, ge=3, le=50, description="After so many pairs, a comparison is too noisy to tell.")

    @field_validator("suite")
    @classmethod
    def _suite_exists(cls, suite: str) -> str:
        if suite not in SUITES:
            raise ValueError(f"there is no suite '{suite}'. {suggest(suite, SUITES)}")
        return suite

    @classmethod
    def from_record(cls, options: Json) -> Self | None:
        """The gate that a manifest or verdict holds, or None if it is one that this release cannot run."""
        # A newer release may have stored keys that a recipe's strict model would refuse.
        known = {key: value for key, value in options.items() if key in cls.model_fields}
        try:
            return cls.model_validate(known)
        except ValidationError:
            return None

    def on(self, default_type: str | None) -> Self:
        """The gate with this instance type, unless it names its own. A floor holds for one type."""
        return self.model_copy(update={"instance_type": self.instance_type or default_type})

    def changes_since(self, earlier: "Gate") -> list[str]:
        """Each option that differs, as in `floor was 5.0 and is 26.0`."""
        changes = []
        for key in Gate.model_fields:
            old = getattr(earlier, key)
            new = getattr(self, key)
            if old != new:
                changes.append(f"{key} was {_in_words(old)} and is {_in_words(new)}")
        return changes


def _in_words(option: object) -> str:
    return "unset" if option is None else str(option)
