"""Results: what benchmarks measured on an image."""

from collections.abc import Iterable

from pydantic import Field

from bakery.registry.document import Document, Instant
from bakery.registry.record import Record, folder


class SuiteSettings(Document):
    """The options that make two results differ. A suite adds its own, such as `collective` or `streams`."""

    size: str | None = Field(description="The largest message, or null if the suite has no sizes.")
    bandwidth: str | None = Field(description="The cap on each node's traffic, or null.")


class Point(Document):
    """The median of the repeats at one message size."""

    size: int | None = Field(ge=0, description="The size in bytes, or null if the suite has no sizes.")
    bandwidth: float = Field(
        ge=0, description="The bandwidth in the result's unit. For a collective, the bus bandwidth."
    )
    algbw: float | None = Field(None, description="For a collective, the size divided by the time.")
    latency_us: float | None = Field(None, description="The time that one message took, in microseconds.")


class Repeat(Document):
    """What one repeat showed of the network. A suite leaves out what it cannot tell."""

    transport: str | None = Field(None, description="What carried the traffic, such as `efa`, `socket` or `tcp`.")
    networks: list[str] = Field([], description="The networks that NCCL used.")
    providers: list[str] = Field([], description="The libfabric providers that were chosen.")
    efa_devices: dict[str, int | None] = Field({}, description="The number of EFA devices that each host found.")
    gpudirect: bool | None = Field(None, description="Whether GPUDirect RDMA was used; null if the log does not say.")
    avg_busbw: float | None = Field(None, description="The average bus bandwidth that nccl-tests printed.")
    efa_bytes: list[int | None] = Field(
        [], description="By rank, the bytes sent and received over EFA, or null if its counters could not be read."
    )

    @property
    def looked_for_gpudirect(self) -> bool:
        """Whether the suite read its log for GPUDirect, which not all suites and releases do."""
        return "gpudirect" in self.model_fields_set


class Result(Document):
    """One run of a benchmark suite, with all its repeats."""

    id: str = Field(description="The time, the suite and a random part. It names the result's files.")
    when: Instant = Field(description="When the run ended, in UTC.")
    suite: str = Field(description="The suite's name.")
    image: str | None = Field(description="The image's name, or null on hosts that bakery did not launch.")
    ami_id: str | None = Field(description="The nodes' AMI, or null on such hosts.")
    region: str | None = Field(description="The nodes' region, or null on such hosts.")
    zone: str | None = Field(description="The nodes' zone, or null on such hosts.")
    local: bool = Field(description="Whether it ran on the local cloud.")
    instance_type: str = Field(description="The nodes' type. Several are joined by `+`.")
    nodes: int = Field(description="The number of nodes.")
    num_gpus: int = Field(description="The number of GPUs on all nodes together.")
    settings: SuiteSettings = Field(description="The options that make two results differ, with the suite's own.")
    transport: str | None = Field(description="What carried the last repeat's traffic, if the suite can tell.")
    unit: str = Field(description="`GB/s` or `Gbit/s`.")
    value: float | None = Field(ge=0, description="The median of `values`, or null if there were problems.")
    values: list[float | None] = Field(description="The bandwidth of each clean repeat at the largest size.")
    points: list[Point] = Field(description="The curve: the median of the repeats at each size.")
    repeats: list[Repeat] = Field(description="What each repeat showed of the network.")
    problems: list[str] = Field(description="What went wrong, in sentences. A run stops at its first bad repeat.")
    cost: float | None = Field(description="What the nodes cost in US dollars, or null if that is unknown.")
    log: str = Field(description="Where the raw output is: a path on the machine that ran it, or in the bucket.")

    def is_comparable_with(self, other: "Result") -> bool:
        """Whether both ran under the same conditions. The transport is none of them, since a fallback must show."""
        return (
            self.suite == other.suite
            and self.instance_type == other.instance_type
            and self.nodes == other.nodes
            and self.settings.plain() == other.settings.plain()
            and self.local == other.local
        )


def prefix(recipe: str, version: str) -> str:
    """The start of the keys of an image's results."""
    return f"{folder(recipe, version)}/results/"


def key_of(recipe: str, version: str, result_id: str) -> str:
    return f"{prefix(recipe, version)}{result_id}.json"


def add(record: Record, recipe: str, version: str, result: Result, output: str) -> None:
    """Store a result beside its raw output, to which the stored `log` points."""
    stem = prefix(recipe, version) + result.id
    record.put(f"{stem}.log", output)
    stored = result.model_copy(update={"log": record.url(f"{stem}.log")})
    record.write(key_of(recipe, version, result.id), stored.plain())


def read(record: Record, recipe: str, version: str) -> list[Result]:
    """An image's results, oldest first."""
    found = [at(record, key) for key in keys(record, recipe, version)]
    return [result for result in found if result]


def keys(record: Record, recipe: str, version: str) -> list[str]:
    """The keys of an image's results, oldest first."""
    return keys_among(record.keys(prefix(recipe, version)), recipe, version)


def keys_among(keys: Iterable[str], recipe: str, version: str) -> list[str]:
    """Those of the record's keys that hold this image's results, oldest first."""
    return sorted(key for key in keys if key.startswith(prefix(recipe, version)) and key.endswith(".json"))


def at(record: Record, key: str) -> Result | None:
    """The result under a key, or None if there is none."""
    data = record.read(key)
    return None if data is None else Result.parse(data, record.url(key), "Restore it from a backup, or delete it.")
