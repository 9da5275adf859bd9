"""What a benchmark measures, and what a recipe's gate asks of it."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    SerializerFunctionWrapHandler,
    ValidationError,
    field_validator,
    model_serializer,
    model_validator,
)

from bakery.catalog.formats import InstanceTypeName, Name
from bakery.core import times, units
from bakery.core.errors import suggest
from bakery.core.files import Json
from bakery.core.validation import Duration, Model, matching
from bakery.recipe.command import Command, CommandOption

# The modules of bakery.bench.suites, which lies above this package.
SUITES = ("nccl", "iperf3", "mpi", "fabric", "torch", "command")
# The name of a recipe's `gate`, beside those of its `gates`.
DEFAULT_NAME = "default"
_DEFAULT_TIMEOUT = "30m"
# Release 0.1.0 refuses a manifest's gate that has one of these keys, so they are stored only where they are used.
_NEWER_KEYS = ("command", "timeout", "compare", "max_pairs")
# These say how the evidence is gathered, and not what an image has to reach. So they make no other gate.
_METHOD = ("compare", "max_pairs")


def _standard_size(text: str) -> str:
    return units.size_text(units.size_bytes(text))


def _standard_rate(text: str) -> str:
    units.rate_bits(text)  # raises if it is no rate
    return text.lower()


Size = Annotated[str, AfterValidator(_standard_size)]
Rate = Annotated[str, AfterValidator(_standard_rate)]

# Without the dot of other names, which --set would take for the way to a key.
GateName = Annotated[str, matching(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", "a name of at most 40 letters, digits and -_")]


class Benchmark(Model):
    """A suite with its options, and the nodes that it runs on."""

    suite: Name = Field("nccl", description="nccl, iperf3, mpi, fabric, torch or command.")
    instance_type: InstanceTypeName | None = Field(None, description="Default: the first target.")
    nodes: int = Field(2, ge=1, description="How many nodes.")
    size: Size | None = Field(
        None, description="The largest message, and the one that is judged. Default: the suite's."
    )
    min_size: Size | None = Field(None, description="The smallest message. Default: the suite's.")
    repeats: int = Field(3, ge=1, le=100, description="The median of these counts. For command, one unless given.")
    collective: Annotated[str, matching(r"[a-z_]+", "a collective, such as all_gather")] = Field(
        "all_reduce", description="For nccl."
    )
    transport: Literal["efa", "socket"] | None = Field(
        None, description="For nccl. Default: what NCCL chooses. For a command, `socket` says that it need not use EFA."
    )
    streams: int = Field(4, ge=1, le=128, description="For iperf3.")
    seconds: int = Field(5, ge=1, le=3600, description="For iperf3.")
    bandwidth: Rate | None = Field(None, description="Cap each node's IP traffic, such as 200mbit.")
    env: Name | None = Field(
        None, description="For torch and command: a conda env. For torch, by default pytorch if there is one."
    )
    command: CommandOption | None = Field(
        None, description="For command: a script beside the recipe with its arguments, or a command of the image."
    )
    timeout: Duration = Field(_DEFAULT_TIMEOUT, description="For command: how long one run may take.")

    @model_validator(mode="before")
    @classmethod
    def _one_run_of_a_command(cls, data: Any) -> Any:
        """A job may take an hour, where the other suites take seconds."""
        if isinstance(data, dict) and data.get("suite") == "command":
            return {"repeats": 1, **data}
        return data

    @model_validator(mode="after")
    def _command_goes_with_its_suite(self) -> Self:
        if self.suite == "command" and self.command is None:
            raise ValueError("the suite command needs a `command`, such as ./train.sh.")
        if self.suite != "command" and (self.command or self.timeout != _DEFAULT_TIMEOUT):
            raise ValueError(f"`command` and `timeout` are for `suite: command`, and this suite is {self.suite}.")
        return self

    @model_serializer(mode="wrap")
    def _as_stored(self, plain: SerializerFunctionWrapHandler) -> Json:
        """Without the newer keys that have their defaults, and with the digest that tells one command from another."""
        options: Json = plain(self)
        for key, field in type(self).model_fields.items():
            if key in _NEWER_KEYS and getattr(self, key) == field.default:
                options.pop(key, None)
        if self.command:
            options["command_sha256"] = self.command.digest
        return options

    @property
    def timeout_seconds(self) -> float:
        return times.parse_duration(self.timeout).total_seconds()


class Gate(Benchmark):
    """A benchmark, and the figures that an image has to reach in it."""

    floor: float | None = Field(
        None, gt=0, description="In Gbit/s for iperf3, in its own unit for command, else in GB/s."
    )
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
        if "command" in known:  # so that no file of this folder is taken for its script
            known["command"] = Command(str(known["command"]), str(options.get("command_sha256")))
        try:
            return cls.model_validate(known)
        except ValidationError:
            return None

    def on(self, default_type: str | None) -> Self:
        """The gate with this instance type, unless it names its own. A floor holds for one type."""
        return self.model_copy(update={"instance_type": self.instance_type or default_type})

    def is_same_gate(self, other: "Gate") -> bool:
        """Whether a verdict of one counts for the other."""
        return not self.changes_since(other)

    def changes_since(self, earlier: "Gate") -> list[str]:
        """Each option that makes it another gate, as in `floor was 5.0 and is 26.0`."""
        changes = []
        for key in Gate.model_fields:
            old = getattr(earlier, key)
            new = getattr(self, key)
            if old == new or key in _METHOD:
                continue
            if key == "command" and str(old) == str(new):
                changes.append(f"the text of `{new}` or of its script was another")
            else:
                changes.append(f"{key} was {_in_words(old)} and is {_in_words(new)}")
        return changes


def _in_words(option: object) -> str:
    return "unset" if option is None else str(option)
