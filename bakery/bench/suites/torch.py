"""PyTorch's all-reduce under torchrun: NCCL on GPUs, gloo on CPUs."""

import re

from bakery.bench import nccl_log
from bakery.bench.trial import Measurement, Suite, Trial, failures, place_program
from bakery.cluster import jobs
from bakery.core.files import Json

# Not anchored at the line's end, where another rank's line of NCCL's may follow with no gap.
_TIMING = re.compile(r"^(\d+) bytes ([\d.]+) us", re.MULTILINE)


def _point(size: int, microseconds: float, ranks: int) -> Json:
    algbw = size / microseconds / 1e3
    return {"size": size, "latency_us": microseconds, "algbw": algbw, "bandwidth": algbw * 2 * (ranks - 1) / ranks}


def measure(trial: Trial) -> Measurement:
    nodes, sizes = trial.cluster.nodes, trial.sizes(4)
    usual = "" if trial.options.env else "[ ! -d /opt/conda/envs/pytorch ] || source activate pytorch\n"
    commands = {
        node: f"{usual}{place_program('all_reduce.py')} && {' '.join(nccl_log.VARIABLES)} {jobs.torchrun(node.slots)} "
        f".bakery-bench/all_reduce.py {' '.join(map(str, sizes))}"
        for node in nodes
    }
    outcomes, ranks = trial.run(commands, trial.options.env), sum(node.slots for node in nodes)
    points = [_point(int(size), float(us), ranks) for size, us in _TIMING.findall(outcomes[0].stdout)]
    problems = failures(outcomes)
    if not problems and points and points[-1]["size"] != sizes[-1]:
        problems.append(f"The largest message was {points[-1]['size']} bytes, not {trial.options.size}.")
    if not nodes[0].gpus:
        return Measurement(points, problems, {"transport": "gloo"})
    log = nccl_log.parse("\n".join(outcome.stdout for outcome in outcomes))
    return Measurement(points, problems, {"transport": log.transport, "gpudirect": log.gpudirect})


SUITE = Suite(measure, sizes=("1K", "64M"), settings=("env",))
