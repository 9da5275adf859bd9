"""nccl-tests under mpirun, one rank for each GPU."""

import shlex

from bakery.bench import nccl_log
from bakery.bench.trial import Measurement, Suite, Trial, failures

# Shell words. Where the image's `env` has chosen, that holds: its jobs would not get what a benchmark put in its place.
_INTERFACES = '-x "NCCL_SOCKET_IFNAME=${NCCL_SOCKET_IFNAME:-^docker,lo,veth}"'
_TRANSPORT = {"efa": ['-x "FI_PROVIDER=${FI_PROVIDER:-efa}"'], "socket": ["-x NCCL_NET=Socket"], None: []}
# MPI only starts the ranks, and must not use a bridge that Docker made.
_MPI = "--bind-to none --mca pml ^cm --mca btl tcp,self --mca btl_tcp_if_exclude lo,docker0"


def _ranks(trial: Trial) -> int:
    return sum(node.slots for node in trial.cluster.nodes)


def command(trial: Trial) -> str:
    """The mpirun command that runs the collective at every size, and checks its values."""
    options = trial.options
    argv = ["mpirun", "-np", _ranks(trial), "--hostfile", trial.cluster.hostfile, *_MPI.split()]
    for variable in nccl_log.VARIABLES:
        argv += ["-x", variable]
    sizes = trial.sizes(2)
    program = [f"{options.collective}_perf", "-b", sizes[0], "-e", sizes[-1], "-f", 2, "-g", 1, "-c", 1]
    network = [_INTERFACES, *_TRANSPORT[options.transport]]
    return " ".join([shlex.join(map(str, argv)), *network, shlex.join(map(str, program)), "2>&1"])


def _departures(log: nccl_log.Log, trial: Trial) -> list[str]:
    """The ways in which a run that printed rows was not the run that was asked for."""
    options = trial.options
    problems = []
    if log.ranks != list(range(_ranks(trial))):
        problems.append(f"Only {len(log.ranks)} of {_ranks(trial)} ranks were present.")
    # nccl-tests rounds a size down to what divides among the ranks.
    largest = log.rows[-1]["size"]
    if log.complete and 0 < largest <= trial.sizes(2)[-1] // 2:
        problems.append(f"The largest message was {largest} bytes, not {options.size}.")
    if not log.validated:
        problems.append("The values were not checked.")
    if options.transport and options.transport != log.transport:
        problems.append(f"The transport was {log.transport}, not {options.transport}.")
    return problems


def measure(trial: Trial) -> Measurement:
    """Run the collective from rank 0, and read its log."""
    [outcome] = trial.run({trial.cluster.nodes[0]: command(trial)})
    log = nccl_log.parse(outcome.stdout)
    problems = log.problems() + failures([outcome])
    if log.rows:
        problems += _departures(log, trial)
    points = [
        {"size": row["size"], "bandwidth": row["busbw"], "algbw": row["algbw"], "latency_us": row["time"]}
        for row in log.rows
    ]
    facts = {
        "transport": log.transport,
        "networks": log.networks,
        "providers": log.providers,
        "efa_devices": log.efa_devices,
        "gpudirect": log.gpudirect,
        "avg_busbw": log.avg_busbw,
    }
    return Measurement(points, problems, facts)


SUITE = Suite(measure, sizes=("8", "1G"), settings=("collective",), needs_gpu=True, proves_efa=True)
