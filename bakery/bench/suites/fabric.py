"""libfabric's ping-pong between ranks 0 and 1: over EFA where there is a device, else over TCP."""

import re

from bakery.bench.trial import Measurement, Suite, Trial, failures, script
from bakery.core import process
from bakery.core.files import Json
from bakery.remote.node import Node

_FIRST_PORT = 47600
# From libfabric 2.1 the efa provider offers the fabric efa-direct first, whose messages end at about 8 KiB. It has no
# tagged messages, so asking for those gives the full fabric. `-f efa` would too, but libfabric 1.x has no such option.
_OPTIONS = {"efa": "-p efa -e rdm -m tagged", "tcp": "-p tcp -e rdm"}
# The last line of fi_pingpong's output ends in MB/s, microseconds a transfer, and millions of transfers a second.
_RESULT = re.compile(r"[\d.]+\s+(?P<microseconds>[\d.]+)\s+[\d.]+\s*\Z")


def _provider(trial: Trial, node: Node) -> str:
    [outcome] = trial.run({node: "fi_info -p efa -t FI_EP_RDM >/dev/null 2>&1 && echo efa || echo tcp"})
    return "efa" if process.last_line(outcome.stdout) == "efa" else "tcp"


def measure(trial: Trial) -> Measurement:
    """Time round trips of each size."""
    server, client = trial.cluster.nodes[:2]
    provider = _provider(trial, server)
    points: list[Json] = []
    for port, size in enumerate(trial.sizes(16), start=_FIRST_PORT):
        rounds = 200 if size < 1 << 16 else 20
        options = f"{_OPTIONS[provider]} -I {rounds} -S {size}"
        serve = f"fi_pingpong {options} -B {port}"
        ping = script("pingpong-client.sh", server=server.private, port=port, options=options.split())
        # An image's `env` may hide every provider but efa, also on nodes without the device.
        only = f"export FI_PROVIDER={provider}\n"
        outcomes = trial.run({server: only + serve, client: only + ping})
        if problems := failures(outcomes):
            return Measurement(points, problems)
        result = _RESULT.search(outcomes[1].stdout)
        if not result:
            cause = f"fi_pingpong printed no result for {size} bytes, which may be more than {provider} can send."
            return Measurement(points, [f"{cause} Choose a smaller size."])
        microseconds = float(result["microseconds"])
        points.append({"size": size, "bandwidth": size / microseconds / 1e3, "latency_us": microseconds})
    return Measurement(points, facts={"transport": provider})


SUITE = Suite(measure, sizes=("16", "1M"), least_nodes=2)
