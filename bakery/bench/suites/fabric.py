"""libfabric's ping-pong between ranks 0 and 1: over EFA where there is a device, else over TCP."""

import re

from bakery.bench.trial import Measurement, Suite, Trial, failures
from bakery.core.files import Json

_PORT = 47600
# From libfabric 2.1 the efa provider offers the fabric efa-direct first, whose messages end at about 8 KiB. It has no
# tagged messages, so asking for those gives the full fabric. `-f efa` would too, but libfabric 1.x has no such option.
_OPTIONS = {"efa": "-p efa -e rdm -m tagged", "tcp": "-p tcp -e rdm"}


def measure(trial: Trial) -> Measurement:
    server, client = trial.cluster.nodes[:2]
    probe = "fi_info -p efa -t FI_EP_RDM >/dev/null 2>&1 && echo efa || echo tcp"
    provider = "efa" if trial.run({server: probe})[0].stdout.split()[-1:] == ["efa"] else "tcp"
    points: list[Json] = []
    for index, size in enumerate(trial.sizes(16)):
        rounds, port = 200 if size < 1 << 16 else 20, _PORT + index
        ping = f"fi_pingpong {_OPTIONS[provider]} -I {rounds} -S {size}"
        listening = f"for _ in $(seq 100); do {ping} -P {port} {server.private} && exit; sleep 0.1; done; exit 1"
        outcomes = trial.run({server: f"{ping} -B {port}", client: listening})
        row = re.search(r"([\d.]+)\s+([\d.]+)\s+[\d.]+\s*\Z", outcomes[1].stdout)  # MB/s, us, millions a second
        if problems := failures(outcomes):
            return Measurement(points, problems)
        if not row:
            cause = f"fi_pingpong printed no result for {size} bytes, which may be more than {provider} can send."
            return Measurement(points, [f"{cause} Choose a smaller size."])
        points.append({"size": size, "bandwidth": size / float(row[2]) / 1e3, "latency_us": float(row[2])})
    return Measurement(points, facts={"transport": provider})


SUITE = Suite(measure, sizes=("16", "1M"), least_nodes=2)
