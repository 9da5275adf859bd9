"""TCP in parallel streams, from each other node in turn to rank 0. The slowest counts."""

import json

from bakery.bench.trial import Measurement, Suite, Trial, failures

_PORT = 5211


def measure(trial: Trial) -> Measurement:
    server, *clients = trial.cluster.nodes
    options, rates = trial.options, []
    for client in clients:
        # The first second is left out: it holds slow start, and what a cap lets through at once.
        send = f"iperf3 -c {server.private} -p {_PORT} -P {options.streams} -t {options.seconds} -O 1 -J"
        retrying = f"""for _ in $(seq 100); do
            report=$({send}); status=$?
            grep -q 'unable to connect' <<<"$report" && sleep 0.1 || break
        done
        echo "$report"; exit $status"""
        outcomes = trial.run({server: f"iperf3 -s -1 -p {_PORT} >/dev/null", client: retrying})
        if problems := failures(outcomes):
            return Measurement([], problems)
        report = json.loads(outcomes[1].stdout)
        if "error" in report:
            return Measurement([], [f"iperf3 on {client}: {report['error']}"])
        rates.append(report["end"]["sum_received"]["bits_per_second"] / 1e9)
    return Measurement([{"size": None, "bandwidth": min(rates)}])


SUITE = Suite(measure, unit="Gbit/s", settings=("streams",), least_nodes=2)
