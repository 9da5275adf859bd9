"""How often the health checks name a node of a sound cluster, beside a CPU load that comes and goes.

python -m benchmarks.false_alarms CLUSTER [CHECKS]
"""

import multiprocessing
import random
import statistics
import sys
import time

import bakery
from bakery.bench.health import examine


def load_in_spells() -> None:
    """Keep a processor busy for up to three seconds, rest for up to three, and so on."""
    while True:
        end = time.monotonic() + random.uniform(0, 3)
        while time.monotonic() < end:
            pass
        time.sleep(random.uniform(0, 3))


def main(name: str, checks: int) -> None:
    for _ in range(multiprocessing.cpu_count()):
        multiprocessing.Process(target=load_in_spells, daemon=True).start()
    cluster = bakery.Cluster.get(name)
    seconds = []
    alarms = 0
    for _ in range(checks):
        started = time.monotonic()
        findings = [finding for report in examine(cluster) for finding in report.findings]
        seconds.append(time.monotonic() - started)
        if findings:
            alarms += 1
            print(findings[0].sentence)
    print(f"{len(cluster.nodes)} nodes: {alarms} of {checks} checks named one.")
    print(f"A check took {statistics.median(seconds):.1f} s in the median, and {max(seconds):.1f} s at most.")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 50)
