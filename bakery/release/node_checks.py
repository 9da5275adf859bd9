"""An image's checks on every node of its gate, where at last there are GPUs and EFA devices."""

import asyncio
from functools import partial

from bakery.checks import runner
from bakery.checks.model import Capability, Result, count_by_status
from bakery.checks.stored import GateChecks
from bakery.cluster.cluster import Cluster
from bakery.core import progress
from bakery.core.errors import BakeryError, NoCapacity
from bakery.core.files import Json
from bakery.remote.fleet import NodeFailure
from bakery.remote.node import Node

# A node that has dropped its connection gets this many seconds to answer again.
_PATIENCE = 60


def may_lack(local: bool, gpus: int, efas: int) -> tuple[Capability, ...]:
    """On AWS a device that the instance type has is never excused: if it is missing, its checks fail."""
    if local:
        return runner.ANY_CAPABILITY
    counts: dict[Capability, int] = {"gpu": gpus, "efa": efas}
    return tuple(device for device, count in counts.items() if not count)


def run(cluster: Cluster, checks: GateChecks, efa_devices: int) -> list[Json]:
    """One row for each check on each node."""
    nodes = cluster.select()

    async def on_node(node: Node) -> list[Result]:
        connect = partial(cluster.fleet.connection, node, _PATIENCE)
        excused = may_lack(cluster.cloud.is_local, node.gpus, efa_devices)
        return await runner.run(connect, checks.runnable, excused) + checks.unavailable

    async def on_all() -> list[list[Result]]:
        return await asyncio.gather(*map(on_node, nodes))

    for result in checks.unavailable:
        progress.warn(f"The check '{result.role}: {result.name}' is untested: it {result.detail}.")
    with progress.step("Run the image's checks"):
        try:
            by_node = cluster.fleet.wait(on_all())
        except BakeryError as error:
            if why := cluster.taken_away():
                raise NoCapacity(f"The image's checks were cut short: {why}.", "Run the gate again.") from None
            raise NodeFailure(f"The image's checks could not run. {error.message}", error.remedy) from error
        counts = count_by_status(result for results in by_node for result in results)
        progress.note(", ".join(f"{count} {status}" for status, count in counts.items()))
    return [_row(node, result) for node, results in zip(nodes, by_node, strict=True) for result in results]


def _row(node: Node, result: Result) -> Json:
    # What a passed check printed would swell every verdict, and the boot test's is in the manifest.
    detail = "" if result.status == "passed" else result.detail
    named = {"role": result.role, "name": result.name, "status": result.status}
    return named | {"detail": detail, "rank": node.rank, "seconds": result.seconds}


def failures(rows: list[Json]) -> list[str]:
    """A sentence for each check that failed, with its nodes and its last words on the first of them."""
    by_check: dict[str, list[Json]] = {}
    for row in rows:
        if row["status"] == "failed":
            by_check.setdefault(f"{row['role']}: {row['name']}", []).append(row)
    sentences = []
    for name, failed in by_check.items():
        ranks = ", ".join(f"rank {row['rank']}" for row in failed)
        last_words = failed[0]["detail"].splitlines()[-1].rstrip(".")
        sentences.append(f"The check '{name}' failed on {ranks}: {last_words}.")
    return sentences
