"""PyTorch's all-reduce under torchrun: NCCL on GPUs, gloo on CPUs."""

import re

from bakery.bench import nccl_log
from bakery.bench.suite import Measurement, Suite, Trial, failures, place_program
from bakery.cluster import jobs


def measure(trial: Trial) -> Measurement:
    nodes, sizes = trial.cluster.nodes, " ".join(map(str, trial.sizes(4)))
    usual = "" if trial.options.env else "[ ! -d /opt/conda/envs/pytorch ] || source activate pytorch\n"
    commands = {
        node: f"{usual}{place_program('all_reduce.py')} && NCCL_DEBUG=INFO {jobs.torchrun(node.slots)} "
        f".bakery-bench/all_reduce.py {sizes}"
        for node in nodes
    }
    outcomes, ranks = trial.run(commands, trial.options.env), sum(node.slots for node in nodes)
    points = [
        {"size": int(size), "latency_us": float(us), "algbw": algbw, "bandwidth": algbw * 2 * (ranks - 1) / ranks}
        for size, us in re.findall(r"^(\d+) bytes ([\d.]+) us$", outcomes[0].stdout, re.MULTILINE)
        for algbw in [int(size) / float(us) / 1e3]
    ]
    log = nccl_log.parse("".join(outcome.stdout for outcome in outcomes))
    return Measurement(points, failures(outcomes), {"transport": log.transport if nodes[0].gpus else "gloo"})


SUITE = Suite(measure, sizes=("1K", "64M"), settings=("env",))
