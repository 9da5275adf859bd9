"""nccl-tests under mpirun, one rank for each GPU."""

import shlex

from bakery.bench import nccl_log
from bakery.bench.trial import Measurement, Suite, Trial, failures

_TRANSPORT = {"efa": ["FI_PROVIDER=efa"], "socket": ["NCCL_NET=Socket"], None: []}
# MPI only starts the ranks, and must not use a bridge that Docker made.
_MPI = "--bind-to none --mca pml ^cm --mca btl tcp,self --mca btl_tcp_if_exclude lo,docker0"
_FACTS = ("transport", "networks", "providers", "efa_devices", "gpudirect", "avg_busbw")


def command(trial: Trial) -> str:
    options, sizes = trial.options, trial.sizes(2)
    variables = [*nccl_log.VARIABLES, "NCCL_SOCKET_IFNAME=^docker,lo,veth", *_TRANSPORT[options.transport]]
    ranks = sum(node.slots for node in trial.cluster.nodes)
    argv = ["mpirun", "-np", ranks, "--hostfile", trial.cluster.hostfile, *_MPI.split()]
    argv += [word for variable in variables for word in ("-x", variable)]
    argv += [f"{options.collective}_perf", "-b", sizes[0], "-e", sizes[-1], "-f", 2, "-g", 1, "-c", 1]
    return shlex.join(map(str, argv)) + " 2>&1"


def measure(trial: Trial) -> Measurement:
    nodes = trial.cluster.nodes
    [outcome] = trial.run({nodes[0]: command(trial)})
    log, ranks = nccl_log.parse(outcome.stdout), sum(node.slots for node in nodes)
    problems = log.problems() + failures([outcome])
    if log.rows and log.ranks != list(range(ranks)):
        problems.append(f"Only {len(log.ranks)} of {ranks} ranks were present.")
    # nccl-tests rounds a size down to what divides among the ranks.
    if log.complete and log.rows[-1]["size"] <= trial.sizes(2)[-1] // 2 and log.rows[-1]["size"]:
        problems.append(f"The largest message was {log.rows[-1]['size']} bytes, not {trial.options.size}.")
    if log.rows and not log.validated:
        problems.append("The values were not checked.")
    if log.rows and trial.options.transport not in (None, log.transport):
        problems.append(f"The transport was {log.transport}, not {trial.options.transport}.")
    points = [
        {"size": row["size"], "bandwidth": row["busbw"], "algbw": row["algbw"], "latency_us": row["time"]}
        for row in log.rows
    ]
    facts = {name: getattr(log, name) for name in _FACTS}
    return Measurement(points, problems, facts)


SUITE = Suite(measure, sizes=("8", "1G"), settings=("collective",), needs_gpu=True)
