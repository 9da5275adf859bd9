"""The benchmark suites. Their options, and the names that a recipe may give, are in `bakery.recipe.gate`."""

from bakery.bench.suites import command, fabric, iperf3, mpi, nccl, torch
from bakery.bench.trial import Suite
from bakery.core.errors import BadInput, suggest

SUITES = {
    "command": command.SUITE,
    "fabric": fabric.SUITE,
    "iperf3": iperf3.SUITE,
    "mpi": mpi.SUITE,
    "nccl": nccl.SUITE,
    "torch": torch.SUITE,
}


def find(name: str) -> Suite:
    """The suite of this name."""
    if name not in SUITES:
        raise BadInput(f"There is no suite '{name}'.", suggest(name, SUITES))
    return SUITES[name]
