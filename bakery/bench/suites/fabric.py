"""libfabric's ping-pong between ranks 0 and 1: over EFA where there is a device, else over TCP."""

import re

from bakery.bench.suite import Measurement, Suite, Trial, failures
from bakery.files import Json

_PORT = 47600


def measure(trial: Trial) -> Measurement:
    server, client = trial.cluster.nodes[:2]
    probe = "fi_info -p efa -t FI_EP_RDM >/dev/null 2>&1 && echo efa || echo tcp"
    provider = trial.run({server: probe})[0].stdout.strip()
    points: list[Json] = []
    for index, size in enumerate(trial.sizes(16)):
        ping, port = f"fi_pingpong -p {provider} -e rdm -I {200 if size < 1 << 16 else 20} -S {size}", _PORT + index
        listening = f"for _ in $(seq 100); do {ping} -P {port} {server.private} && exit; sleep 0.1; done; exit 1"
        outcomes = trial.run({server: f"{ping} -B {port}", client: listening})
        row = re.search(r"([\d.]+)\s+([\d.]+)\s+[\d.]+\s*\Z", outcomes[1].stdout)  # MB/s, us, millions a second
        if (problems := failures(outcomes)) or not row:
            return Measurement(points, problems or ["fi_pingpong printed no result."])
        points.append({"size": size, "bandwidth": size / float(row[2]) / 1e3, "latency_us": float(row[2])})
    return Measurement(points, facts={"transport": provider})


SUITE = Suite(measure, sizes=("16", "1M"), least_nodes=2)
