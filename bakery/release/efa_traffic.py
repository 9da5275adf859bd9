"""What EFA's byte counters, read around each repeat of a benchmark, say of its traffic."""

from bakery.core import units
from bakery.registry.results import Repeat, Result

# These run between ranks 0 and 1, however many nodes there are.
_SUITES_OF_TWO_RANKS = ("mpi", "fabric")
# More than a job's start sends: MPI may use EFA for that, while the job's data goes over TCP.
_MEANINGFUL_BYTES = 1 << 20


def is_expected(result: Result) -> bool:
    """Whether the run is one that should use EFA wherever there is any. iperf3 and gloo know only TCP."""
    if result.local or result.nodes < 2 or result.suite == "iperf3":
        return False
    return result.transport != "gloo" and result.settings.plain().get("transport") != "socket"


def ranks(result: Result) -> range:
    """The ranks that take part in the run."""
    return range(2 if result.suite in _SUITES_OF_TWO_RANKS else result.nodes)


def _counts(result: Result, repeat: Repeat) -> dict[int, int | None]:
    known = dict(enumerate(repeat.efa_bytes))
    return {rank: known.get(rank) for rank in ranks(result)}


def _enough(result: Result) -> int:
    """The bytes that show use. A suite sends its largest message many times over."""
    if result.settings.size:
        return min(_MEANINGFUL_BYTES, units.size_bytes(result.settings.size))
    return _MEANINGFUL_BYTES


def shortfall(result: Result) -> str | None:
    """Which nodes moved next to nothing in the first repeat that has such, or None if counters show none."""
    for repeat in result.repeats:
        counts = _counts(result, repeat).items()
        idle = [f"{count} on rank {rank}" for rank, count in counts if count is not None and count < _enough(result)]
        if idle:
            return ", ".join(idle)
    return None


def unread(result: Result) -> list[int]:
    """The ranks whose counters could not be read in some repeat. A result of the first release has no counters."""
    counted = [_counts(result, repeat) for repeat in result.repeats if repeat.efa_bytes]
    return sorted({rank for counts in counted for rank, count in counts.items() if count is None})


def proven_bytes(result: Result) -> int | None:
    """The fewest bytes that a node moved in a repeat, if that proves that the run used EFA."""
    counts = [count or 0 for repeat in result.repeats for count in _counts(result, repeat).values()]
    if is_expected(result) and counts and min(counts) >= _enough(result):
        return min(counts)
    return None
