"""TCP in parallel streams, from each other node in turn to rank 0. The slowest counts."""

import json

from bakery.bench.trial import Measurement, Suite, Trial, failures, script
from bakery.remote import question

_PORT = 5211


def measure(trial: Trial) -> Measurement:
    """Measure each client's rate to the server, and give the lowest."""
    server, *clients = trial.cluster.nodes
    options = trial.options
    serve = f"iperf3 -s -1 -p {_PORT} >/dev/null"
    send = script(
        "iperf3-client.sh", server=server.private, port=_PORT, streams=options.streams, seconds=options.seconds
    )
    rates = []
    for client in clients:
        outcomes = trial.run({server: serve, client: question(send)})
        if problems := failures(outcomes):
            return Measurement([], problems)
        report = json.loads(outcomes[1].answer)
        if "error" in report:
            return Measurement([], [f"iperf3 on {client}: {report['error']}"])
        rates.append(report["end"]["sum_received"]["bits_per_second"] / 1e9)
    return Measurement([{"size": None, "bandwidth": min(rates)}])


SUITE = Suite(measure, unit="Gbit/s", settings=("streams",), least_nodes=2)
