"""Commands on clusters."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bakery.cli.app import Yes, app, command, confirm, group, table, this
from bakery.cli.node_output import Printer
from bakery.core import progress
from bakery.core.files import Json
from bakery.core.units import dollars

if TYPE_CHECKING:
    from bakery.cluster.cluster import Cluster
    from bakery.cluster.model import ClusterState

commands = group("Launch and use clusters.", app, "cluster")

Name = Annotated[str, typer.Argument(help="The cluster's name.")]
Owner = Annotated[str | None, typer.Option(metavar="NAME", help="Act on this person's cluster, not your own.")]
On = Annotated[str | None, typer.Option("--on", "--rank", metavar="NODES", help="Ranks, ranges or groups: 0,2-3,ps.")]
InstanceType = Annotated[str | None, typer.Option(metavar="TYPE", help="Default: the recipe's first target.")]
Zone = Annotated[str | None, typer.Option("--zone", metavar="ZONE", help="Default: the first that has capacity.")]
Spot = Annotated[bool, typer.Option("--spot", help="Use spot instances.")]
Reservation = Annotated[str | None, typer.Option(metavar="ID", help="A capacity block or reservation.")]


def find(name: str, owner: str | None = None, fragment: bool = False) -> "Cluster":
    """The cluster that a command names."""
    from bakery.cluster.cluster import Cluster

    return Cluster.find(this.settings(), this.cloud, name, owner, fragment)


def _row(state: "ClusterState") -> Json:
    """A cluster as --json shows it, with its costs."""
    from bakery.cluster import directory

    cloud = this.cloud() if state.lease else None
    return state.summary() | {"cost": directory.cost(cloud, state), "hourly_cost": directory.cost(cloud, state, 3600)}


def _table(rows: list[Json]) -> str:
    from bakery.core import times

    def span(seconds: int | None) -> str | None:
        return None if seconds is None else times.human(seconds)

    lines = []
    for row in rows:
        spans = [span(row["age_seconds"]), "overdue" if row["overdue"] else span(row["seconds_left"])]
        costs = [dollars(row["hourly_cost"]), dollars(row["cost"])]
        lines.append([row["name"], row["owner"], row["state"], len(row["nodes"]), row["image"], *spans, *costs])
    return table(("name", "owner", "state", "nodes", "image", "age", "time left", "an hour", "so far"), lines)


def _show(cluster: "Cluster") -> None:
    row = _row(cluster.found)
    this.show(row, _table([row]))
    _warn_of_kept_disks(cluster.found)


@command(commands)
def up(
    name: Name,
    image: Annotated[str, typer.Option("--image", metavar="IMAGE", help="The image to launch.")],
    nodes: Annotated[int | None, typer.Option(metavar="N", help="Nodes in the group `worker`.")] = None,
    instance_type: InstanceType = None,
    group: Annotated[
        list[str] | None, typer.Option(metavar="NAME=COUNT[:TYPE]", help="A named group of nodes; repeatable.")
    ] = None,
    zone: Zone = None,
    spot: Spot = False,
    max_price: Annotated[
        float | None, typer.Option(metavar="USD", help="The most to pay for a spot node's hour.")
    ] = None,
    capacity_reservation: Reservation = None,
    instance_profile: Annotated[str | None, typer.Option(metavar="NAME", help="IAM instance profile.")] = None,
    disk: Annotated[int | None, typer.Option(metavar="GIB", help="Root disk. Default: the image's.")] = None,
    user_data: Annotated[Path | None, typer.Option(metavar="FILE", help="For cloud-init.")] = None,
    setup: Annotated[Path | None, typer.Option(metavar="FILE", help="A script for each node, once all are up.")] = None,
    ttl: Annotated[
        str | None, typer.Option(metavar="TIME", help="Nodes end themselves after this. Default: 4h.")
    ] = None,
    efs: Annotated[str | None, typer.Option(metavar="NAME", help="Mount this EFS at /efs, made if need be.")] = None,
    warm: Annotated[
        bool, typer.Option("--warm", help="Fetch the whole root volume now, at the setting `warm_rate`.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the RunInstances request.")] = False,
) -> None:
    """Launch a cluster and wait until it is ready, or reuse the one of that name."""
    from bakery.cluster import launch_plan, model
    from bakery.cluster.cluster import Cluster
    from bakery.core import files
    from bakery.registry import resolve

    groups = model.groups(nodes, instance_type, group or ())
    spec = model.ClusterSpec(
        name,
        image,
        groups,
        zone=zone,
        spot=True if spot else None,  # the lack of a flag asks for nothing
        max_price=max_price,
        capacity_reservation=capacity_reservation,
        instance_profile=instance_profile,
        disk_gib=disk,
        user_data=files.read_text(user_data) if user_data else None,
        setup=files.read_text(setup) if setup else None,
        ttl=ttl,
        efs=efs,
        warm=True if warm else None,
    )
    cloud = this.cloud()
    if dry_run:
        requests = launch_plan.make(cloud, spec, resolve.resolve(cloud, image)).preview()
        this.json = True
        this.show_unmasked(requests[0] if len(requests) == 1 else requests, "")
    else:
        _show(Cluster.up(cloud, spec))


@command(commands)
def ls(mine: Annotated[bool, typer.Option("--mine", help="Only your own.")] = False) -> None:
    """List clusters with owner, state, image, age and time left."""
    from bakery.cluster import adoption, directory
    from bakery.core.errors import BakeryError

    adopted = adoption.list_all(this.settings())
    try:
        cloud = this.cloud()
    except BakeryError as error:
        if not adopted:
            raise
        progress.warn(f"{error.message} Only adopted clusters are listed.")
        launched = []
    else:
        launched = directory.launched(cloud, directory.me(cloud) if mine else None)
    rows = [_row(state) for state in launched + adopted]
    this.show(rows, _table(rows))
    for state in launched:
        if state.is_overdue:
            progress.warn(f"{state.name} still runs after its limit, {state.expires}. `bakery sweep --yes` ends it.")
        _warn_of_kept_disks(state)


@command(commands, "exec")
def exec_(
    name: Name,
    words: Annotated[list[str], typer.Argument(metavar="-- COMMAND", help="One shell command, or a program's words.")],
    on: On = None,
    env: Annotated[str | None, typer.Option(metavar="NAME", help="Activate this conda env.")] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Leave it running; `logs` shows its output.")] = False,
    owner: Owner = None,
) -> None:
    """Run a command on the nodes at once, with RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT set."""
    from bakery import remote
    from bakery.remote.fleet import share_of_each

    cluster = find(name, owner)
    if detach:
        job = cluster.detach(words, on=on, env=env)
        this.show({"job": job}, job)
        return
    nodes = len(cluster.select(on))
    printer = Printer(is_alone=nodes == 1)
    outcomes = cluster.exec(words, on=on, env=env, on_line=printer, check=False, kept_bytes=share_of_each(nodes))
    rows = [
        {
            "rank": outcome.node.rank,
            "exit_code": outcome.exit_code,
            "stdout": outcome.stdout,
            "stderr": outcome.stderr,
            "problem": outcome.problem,
            "cut": outcome.cut,
        }
        for outcome in outcomes
    ]
    this.show_unmasked(rows, "")
    remote.require(outcomes, "The command", shown=True)


@command(commands)
def logs(
    name: Name,
    job: Annotated[str, typer.Argument(help="Default: the newest.")] = "latest",
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Follow it to its end, and fail if it does.")] = False,
    on: On = None,
    owner: Owner = None,
) -> None:
    """Print the output of a detached job."""
    from bakery.remote.fleet import share_of_each

    cluster = find(name, owner)
    nodes = len(cluster.select(on))
    printer = Printer(is_alone=nodes == 1)
    outcomes = cluster.logs(job, on=on, follow=follow, on_line=printer, kept_bytes=share_of_each(nodes))
    rows = [{"rank": outcome.node.rank, "log": outcome.stdout, "cut": outcome.cut} for outcome in outcomes]
    this.show_unmasked(rows, "")


@command(commands)
def push(
    name: Name,
    source: Annotated[Path, typer.Argument(help="A folder or file here.")],
    target: Annotated[str | None, typer.Argument(help="Default: its name, in the home folder.")] = None,
    exclude: Annotated[list[str] | None, typer.Option(metavar="PATTERN", help="Leave out; repeatable.")] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Remove what the source lacks.")] = False,
    on: On = None,
    owner: Owner = None,
) -> None:
    """Sync a folder or file to the nodes."""
    find(name, owner).push(source, target, exclude=exclude or (), delete=delete, on=on)
    this.show({"pushed": str(source)}, "")


@command(commands)
def pull(
    name: Name,
    pattern: Annotated[str, typer.Argument(help="A path or quoted glob on the nodes.")],
    target: Annotated[Path, typer.Argument(help="The folder here.")] = Path(),
    on: On = None,
    owner: Owner = None,
) -> None:
    """Fetch what matches into TARGET/rank-N/ for each node."""
    paths = [str(path) for path in find(name, owner).pull(pattern, target, on=on)]
    this.show_unmasked(paths, "\n".join(paths))


@command(commands)
def ssh(
    name: Annotated[str, typer.Argument(help="Any part of the cluster's name.")],
    words: Annotated[list[str] | None, typer.Argument(metavar="[-- COMMAND]", help="Default: a login shell.")] = None,
    on: On = "0",
    owner: Owner = None,
) -> None:
    """Log in to a node, by default rank 0."""
    node = find(name, owner, fragment=True).select(on)[0]
    argv = node.require_host().command() + (words or [])
    os.execvp(argv[0], argv)


@command(commands)
def config(
    name: Name,
    format_name: Annotated[
        str, typer.Option("--format", metavar="FORMAT", help="mpi, ssh, ansible, deeppool or tf.")
    ] = "mpi",
    rank: Annotated[int, typer.Option(metavar="N", help="For tf: the node whose TF_CONFIG it is.")] = 0,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write it there.")] = None,
    owner: Owner = None,
) -> None:
    """Describe the cluster for another tool."""
    from bakery.core import files

    text = find(name, owner).config(format_name, rank)
    if out:
        files.write_atomic(out, text + "\n")
    if text.startswith("{"):  # the format is JSON itself, so --json does not wrap it
        this.json = False
    this.show_unmasked({"format": format_name, "text": text}, str(out) if out else text)


@command(commands)
def adopt(
    name: Name,
    hosts: Annotated[Path, typer.Option(metavar="FILE", help="Addresses or an MPI host file, as reached from here.")],
    private: Annotated[Path | None, typer.Option(metavar="FILE", help="Their addresses among themselves.")] = None,
    user: Annotated[str, typer.Option(metavar="NAME", help="The login user. Default: ubuntu.")] = "ubuntu",
    key: Annotated[Path | None, typer.Option(metavar="FILE", help="A private key. Default: your agent's.")] = None,
    port: Annotated[int, typer.Option(metavar="N", help="The SSH port. Default: 22.")] = 22,
    gpus: Annotated[int | None, typer.Option(min=0, metavar="N", help="GPUs of each host. Default: its slots.")] = None,
) -> None:
    """Make a cluster of existing hosts. bakery never stops or terminates them."""
    from bakery.cluster import adoption
    from bakery.cluster.cluster import Cluster

    state, stored = adoption.describe_hosts(this.settings(), name, hosts, private or (), user, key, port, gpus)
    _show(Cluster.of_hosts(state, stored))


@command(commands)
def swap(
    name: Name,
    image: Annotated[str, typer.Option("--image", metavar="IMAGE", help="The image to put on the nodes.")],
    yes: Yes = False,
    owner: Owner = None,
) -> None:
    """Put another image on the same instances. The files on their root disks are lost."""
    cluster = find(name, owner)
    # A script that names the image has said what it wants, so only a person is asked.
    if sys.stdin.isatty():
        confirm(f"Replace the root disks of the {len(cluster.nodes)} nodes of {name}, and lose their files?", yes)
    try:
        cluster.swap(image)
    except KeyboardInterrupt:
        mending = f"`bakery cluster swap {name} --image IMAGE` mends it"
        progress.warn(f"The swap was interrupted. If `bakery cluster ls` shows {name} as half-swapped, {mending}.")
        raise
    _show(cluster)


def _warn_of_kept_disks(state: "ClusterState") -> None:
    from bakery.cluster.swap import loan

    if state.kept_image:
        hint = loan.put_back_hint(state.name, state.kept_image)
        progress.warn(f"A gate or bisection has set the disks of {state.name} aside. If it is over, {hint}")


@command(commands)
def extend(name: Name, by: Annotated[str, typer.Argument(help="Such as 2h.")], owner: Owner = None) -> None:
    """Add time to the cluster's limit."""
    cluster = find(name, owner)
    cluster.extend(by)
    _show(cluster)


@command(commands)
def stop(name: Name, yes: Yes = False, owner: Owner = None) -> None:
    """Stop the nodes and keep their disks."""
    cluster = find(name, owner)
    confirm(f"Stop the {len(cluster.nodes)} nodes of {name}?", yes)
    cluster.stop()
    _show(cluster)


@command(commands)
def start(
    name: Name,
    ttl: Annotated[str | None, typer.Option(metavar="TIME", help="Default: as at the launch.")] = None,
    yes: Yes = False,
    owner: Owner = None,
) -> None:
    """Start a stopped cluster, with a new time limit."""
    cluster = find(name, owner)
    confirm(f"Start the {len(cluster.nodes)} nodes of {name}?", yes)
    cluster.start(ttl)
    _show(cluster)


@command(commands)
def down(name: Name, yes: Yes = False, owner: Owner = None) -> None:
    """Terminate the nodes, and free their addresses, groups and key. An adopted cluster is only forgotten."""
    from bakery.cluster import namesakes
    from bakery.cluster.cluster import NoSuchCluster

    try:
        cluster = find(name, owner)
    except NoSuchCluster:
        had_remains = namesakes.free_remains(this.cloud(), name, owner)
        if not had_remains:
            raise
        cost = None
        is_gone = True
    else:
        verb = "Terminate" if cluster.found.lease else "Forget"
        confirm(f"{verb} the {len(cluster.nodes)} nodes of {name}?", yes)
        cost = cluster.cost()
        is_gone = cluster.down()
    state = "gone" if is_gone else "shutting-down"
    words = f"{name} is {state.replace('-', ' ')}. Cost since its start: {dollars(cost)}."
    this.show({"name": name, "state": state, "cost": cost}, words)
