"""The shell that an experiment runs on its nodes. No calls are made here."""

import re
import secrets
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field

from bakery.bench import caps
from bakery.cluster import jobs
from bakery.cluster.model import ClusterState
from bakery.experiment.definition import Experiment
from bakery.remote.node import Node

RAY_PORT = 6379
TENSORBOARD_PORT = 6006
_MOUNT = "/bakery"  # the run's folder, as a container sees it
_PASSED_ON = ("LOG_DIR", "MASTER_ADDR", "MASTER_PORT", "BANDWIDTH")
# What is held for a while gets SIGTERM at the end, and must clean up even if nobody reads its output any more.
_HOLD = "trap exit TERM HUP PIPE\n"

_SAMPLER = """echo ready
echo time,cpu_percent,received_mbit,sent_mbit >"$samples"
while :; do
    echo "$(date +%s.%N) $(head -n 1 /proc/stat) $(cat /sys/class/net/$device/statistics/{rx,tx}_bytes | xargs)"
    sleep 0.5
done | while read -r line; do
    [ -z "$last" ] || echo "$last $line" | awk '{
        half = NF / 2; seconds = $(half + 1) - $1
        for (i = 3; i <= 10; i++) total += $(half + i) - $i
        idle = $(half + 6) - $6 + $(half + 7) - $7
        printf "%.2f,%.1f,%.3f,%.3f\\n", $(half + 1), total ? 100 - 100 * idle / total : 0,
            ($(NF - 1) - $(half - 1)) * 8e-6 / seconds, ($NF - $half) * 8e-6 / seconds }' >>"$samples"
    last=$line
done
"""


@dataclass(frozen=True)
class Scripts:
    experiment: Experiment
    cluster: ClusterState
    run_id: str
    code_folder: str  # on the nodes; absolute, or from the home folder
    ray_token: str = field(default_factory=secrets.token_hex, repr=False)  # newer Ray does not start without one

    @property
    def folder(self) -> str:
        """This run's own, from the home folder."""
        return f".bakery-runs/{self.run_id}"

    @property
    def container_name(self) -> str:
        return f"bakery-{self.run_id}"

    def slots(self, node: Node) -> int:
        return self.experiment.per_node or node.slots

    def checkout(self) -> str:
        """Tracked files that were changed on the node stop it: they may be someone's work."""
        code = self.experiment.code
        return f"""set -e
mkdir -p {shlex.quote(self.code_folder)} && cd {shlex.quote(self.code_folder)}
[ -d .git ] || git init -q
GIT_TERMINAL_PROMPT=0 git fetch -q --depth 1 {shlex.quote(str(code.git))} {shlex.quote(code.ref)}
git -c advice.detachedHead=false checkout -q FETCH_HEAD
git rev-parse HEAD
"""

    def docker_run(self, node: Node) -> str:
        """Its own sshd and key let the launchers reach the other containers."""
        container = self.experiment.container
        assert container
        absolute = self.code_folder.startswith("/")
        code = shlex.quote(f"{self.code_folder}:{container.workdir}")
        mounts = [code if absolute else f'"$HOME"/{code}', f'"$HOME"/{self.folder}:{_MOUNT}']
        mounts += [shlex.quote(f"{outside}:{inside}") for outside, inside in container.mounts.items()]
        options = ["--detach --rm --init", f"--name {self.container_name}", "--gpus all" * bool(node.gpus)]
        options += [
            "--network host --ipc host --ulimit memlock=-1",
            "$([ ! -d /dev/infiniband ] || echo --device /dev/infiniband)",
        ]
        options += [*(f"--volume {mount}" for mount in mounts), "--user root --entrypoint sleep"]
        return f"docker run {' '.join(filter(None, options))} {shlex.quote(container.image)} infinity"

    def container_holder(self, node: Node, private_key: str, public_key: str) -> str:
        container = self.experiment.container
        assert container
        sshd = f"""set -e
[ -x /usr/sbin/sshd ] || {{ echo "The container image has no sshd, which the launcher needs." >&2; exit 1; }}
mkdir -p /run/sshd /etc/bakery-ssh && cd /etc/bakery-ssh
(umask 077 && printf %s {shlex.quote(private_key)} >key && cp key host_key)
echo {shlex.quote(public_key)} >authorized_keys
echo '*' {shlex.quote(public_key)} >known_hosts
chown {shlex.quote(container.user)} key
settings="Host *\\nPort {container.ssh_port}\\nIdentityFile $PWD/key\\nGlobalKnownHostsFile $PWD/known_hosts"
printf "$settings\\n%s\\n" "$(cat /etc/ssh/ssh_config)" >/etc/ssh/ssh_config
/usr/sbin/sshd -p {container.ssh_port} -h $PWD/host_key \\
    -o AuthorizedKeysFile=$PWD/authorized_keys -o PasswordAuthentication=no
"""
        needs_ssh = self.experiment.launcher in ("mpirun", "horovodrun") and len(self.cluster.nodes) > 1
        return f"""set -e
trap 'docker rm --force {self.container_name} >/dev/null 2>&1' EXIT
{_HOLD}{self.docker_run(node)}
printf %s {shlex.quote(sshd if needs_ssh else "true")} | docker exec --interactive {self.container_name} sh -s
echo ready
sleep infinity & wait
"""

    def sampler(self, node: Node, step: str) -> str:
        device = caps.device_script(node, self.experiment.interface)
        logs = f"{self.folder}/{step}"
        # Anyone may write there, since a container's user need not be the node's.
        return f"""set -e
{device}ls /sys/class/net/$device >/dev/null
mkdir -p {logs} && chmod 1777 {logs}
samples={logs}/samples.csv
{_SAMPLER}"""

    def launch_command(self, node: Node) -> str | None:
        """What this node runs; None if the launcher runs elsewhere."""
        experiment, nodes = self.experiment, self.cluster.nodes
        command, total = experiment.command.strip(), sum(map(self.slots, nodes))
        if experiment.launcher == "each":
            return command
        if experiment.launcher == "torchrun":
            return f"{jobs.torchrun(self.slots(node))} {re.sub(r'^python3? +(-u +)?', '', command)}"
        if node.rank:
            return None
        if experiment.launcher == "ray":
            return f"export RAY_ADDRESS={node.private}:{RAY_PORT}\n{command}"
        hosts = [f"{other.private}:{self.slots(other)}" for other in nodes]
        if experiment.launcher == "horovodrun":
            return f"horovodrun -np {total} -H {','.join(hosts)} {command}"
        hosts[0] = f'"$(hostname)":{self.slots(node)}'  # Open MPI 5 does not know itself by its address
        passed = " ".join(f"-x {name}" for name in (*_PASSED_ON, "PATH", *experiment.variables))
        as_root = "--allow-run-as-root " * bool(experiment.container)
        return f"mpirun {as_root}-np {total} -H {','.join(hosts)} --bind-to none {passed} {command}"

    def in_place(self, node: Node, command: str, step: str = "", cap: str | None = None) -> str:
        """A command in the code's folder, in the env and the container, with the job's variables."""
        experiment, container = self.experiment, self.experiment.container
        logs = f"{_MOUNT}/{step}" if container else f'"$HOME"/{self.folder}/{step}'
        start = (
            f"export LOG_DIR={logs}\ncd {shlex.quote(container.workdir if container else self.code_folder)} || exit\n"
        )
        variables = {"BANDWIDTH": cap or "none", "PYTHONUNBUFFERED": "1", **experiment.variables}
        if experiment.launcher == "ray":
            variables = {"RAY_AUTH_TOKEN": self.ray_token} | variables
        script = jobs.script(self.cluster, node, start + command, experiment.env, variables)
        if not container:
            return script
        enter = f"docker exec --interactive --user {shlex.quote(container.user)} {self.container_name}"
        return f"""printf %s {shlex.quote(script)} | {enter} bash -c 'eval "$(cat)"'"""

    def ray(self, node: Node) -> str:
        """With --block its processes stay in our group, so that no `ray stop` has to end other people's too."""
        head = f"{self.cluster.nodes[0].private}:{RAY_PORT}"
        role = (
            f"--address {head}"
            if node.rank
            else f"--head --port {RAY_PORT} --disable-usage-stats --include-dashboard false"
        )
        start = f"RAY_USAGE_STATS_ENABLED=0 ray start --block --node-ip-address {node.private} {role}"
        return self.in_place(node, f"set -o pipefail; {start} 2>&1 | sed -u 's/.*Ray runtime started.*/ready/'")

    def tensorboard(self) -> str:
        """On the loopback only: it has no login, and bakery forwards the port."""
        serve = f'tensorboard --logdir "$LOG_DIR" --host 127.0.0.1 --port {TENSORBOARD_PORT}'
        return self.in_place(
            self.cluster.nodes[0], f"set -o pipefail; {serve} 2>&1 | sed -u 's/^TensorBoard .* at http.*/ready/'"
        )


def step_names(caps: Sequence[str | None]) -> list[str]:
    """A folder for each run of a sweep; one run needs none of its own."""
    return [f"{index}-{cap or 'uncapped'}" for index, cap in enumerate(caps, 1)] if len(caps) > 1 else ["logs"]
