"""The EC2 quotas that a project's bakes and gates need, with as many at once as its nightly workflow runs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from bakery import aws
from bakery.aws import network, vpc
from bakery.cluster import request
from bakery.core.errors import BadInput, BakeryError
from bakery.recipe import merge
from bakery.recipe.gate import DEFAULT_NAME, Gate
from bakery.recipe.load import load
from bakery.recipe.model import Recipe

NIGHTLY = Path(".github/workflows/nightly.yml")


@dataclass(frozen=True)
class Quota:
    """One of EC2's quotas: what bakery needs it for, its code in Service Quotas, and what it counts."""

    purpose: str
    code: str
    unit: str


STANDARD = Quota("builders", "L-1216C47A", "on-demand standard vCPUs")
P = Quota("gates", "L-417A185B", "on-demand P vCPUs")
ADDRESSES = Quota("addresses", vpc.ADDRESS_QUOTA, "Elastic IPs")
_G = Quota("G instances", "L-DB2E81BA", "on-demand G and VT vCPUs")
_STANDARD_SPOT = Quota("spot builders", "L-34B43A08", "spot standard vCPUs")
# By the letters that begin an instance type. All others count as standard.
_ON_DEMAND = {
    "p": P,
    "g": _G,
    "gr": _G,
    "vt": _G,
    "dl": Quota("DL instances", "L-6E869C2A", "on-demand DL vCPUs"),
    "f": Quota("F instances", "L-74FC7D96", "on-demand F vCPUs"),
    "hpc": Quota("HPC instances", "L-F7808C92", "on-demand HPC vCPUs"),
    "inf": Quota("Inf instances", "L-1945791B", "on-demand Inf vCPUs"),
    "trn": Quota("Trn instances", "L-2C3B7624", "on-demand Trn vCPUs"),
    "u": Quota("high-memory instances", "L-43DA4232", "on-demand high-memory vCPUs"),
    "x": Quota("X instances", "L-7295265B", "on-demand X vCPUs"),
}
_SPOT = {
    STANDARD: _STANDARD_SPOT,
    P: Quota("spot P instances", "L-7212CCBC", "spot P vCPUs"),
    _G: Quota("spot G instances", "L-3819A6DF", "spot G and VT vCPUs"),
}


@dataclass(frozen=True)
class Need:
    """How much of a quota can be in use at one time, and by what."""

    quota: Quota
    amount: int
    reason: str


# Checked in every project, since any can bake and qualify the shipped recipes.
USUAL_NEEDS = (
    Need(STANDARD, 32, "a default builder and its boot test"),
    Need(P, 192, "two p4d nodes"),
    Need(ADDRESSES, 2, "two nodes with several interfaces"),
)


def needs(cloud: aws.Cloud) -> list[Need]:
    """For each quota, the most that can be in use at one time."""
    in_a_project = Path("recipes").is_dir() or NIGHTLY.exists()
    if not in_a_project:
        return list(USUAL_NEEDS)

    peaks_by_quota = defaultdict(list)
    for job in _needs_by_job(cloud):
        for peak in _largest_for_each_quota(job):
            peaks_by_quota[peak.quota].append(peak)
    at_once = _jobs_at_once()
    nightly_needs = [_sum_of_largest(peaks, at_once) for peaks in peaks_by_quota.values()]
    return _largest_for_each_quota([*USUAL_NEEDS, *nightly_needs])


def require(cloud: aws.Cloud, need: Need) -> str:
    """Say how much of the quota the account has, or raise with the command that asks for more."""
    limit = vpc.quota(cloud, need.quota.code)
    if limit < need.amount:
        ask = f"aws service-quotas request-service-quota-increase --service-code ec2 --quota-code {need.quota.code}"
        cause = f"{limit} of the {need.amount} {need.quota.unit} needed for {need.reason}."
        raise BakeryError(cause, f"{ask} --desired-value {need.amount}")
    return f"{limit} {need.quota.unit}; {need.amount} are needed for {need.reason}"


def _largest_for_each_quota(candidates: Iterable[Need]) -> list[Need]:
    largest: dict[Quota, Need] = {}
    for need in candidates:
        if need.quota not in largest or need.amount > largest[need.quota].amount:
            largest[need.quota] = need
    return list(largest.values())


def _sum_of_largest(peaks: list[Need], at_once: int | None) -> Need:
    """What jobs need of one quota, when the `at_once` that need the most run side by side."""
    together = sorted(peaks, key=lambda need: need.amount, reverse=True)[:at_once]
    if len(together) == 1:
        return together[0]
    reason = f"{len(together)} jobs at once (`max-parallel` in {NIGHTLY})"
    return Need(peaks[0].quota, sum(need.amount for need in together), reason)


def _jobs_at_once() -> int | None:
    """The nightly workflow's `max-parallel`. It is None if that is no plain number, so that all may run at once."""
    if not NIGHTLY.exists():
        return 1
    try:
        return int(YAML(typ="safe").load(NIGHTLY)["jobs"]["bake"]["strategy"]["max-parallel"])
    except (YAMLError, LookupError, TypeError, ValueError):
        return None


def _needs_by_job(cloud: aws.Cloud) -> list[list[Need]]:
    """A job of the nightly is a root recipe and its descendants, which it bakes and qualifies in turn."""
    jobs: dict[str, list[Need]] = defaultdict(list)
    for name in merge.of_project():
        try:
            chain = load(name).chain
            for recipe in chain:
                jobs[chain[0].name].extend(_builder_needs(cloud, recipe))
                for gate_name, gate in recipe.written.all_gates.items():  # which run one after the other
                    jobs[chain[0].name].extend(_gate_needs(cloud, recipe, gate_name, gate))
        except BadInput:
            continue  # `check` and `build` say what is wrong with a recipe
    return list(jobs.values())


def _builder_needs(cloud: aws.Cloud, recipe: Recipe) -> Iterator[Need]:
    vcpus = network.describe_type(cloud, recipe.instance_type)["VCpuInfo"]["DefaultVCpus"]
    quota = _on_demand_quota(recipe.instance_type)
    if recipe.written.builder.spot:
        if quota not in _SPOT:
            return
        quota = _SPOT[quota]
    # The builder may still count when its boot test starts.
    yield Need(quota, 2 * vcpus, f"the builder and boot test of {recipe.name}")


def _gate_needs(cloud: aws.Cloud, recipe: Recipe, name: str, gate: Gate) -> Iterator[Need]:
    if gate.instance_type:
        node_type = gate.instance_type
    elif recipe.target.names:
        node_type = recipe.target.names[0]
    else:
        return
    node = network.describe_type(cloud, node_type)
    reason = f"the gate of {recipe.name}" if name == DEFAULT_NAME else f"the gate {name} of {recipe.name}"
    yield Need(_on_demand_quota(node_type), gate.nodes * node["VCpuInfo"]["DefaultVCpus"], reason)
    # AWS gives a node with several interfaces no public address of its own.
    if len(request.interface_layout(node)) > 1 and network.route(cloud) == "public":
        yield Need(ADDRESSES, gate.nodes, reason)


def _on_demand_quota(instance_type: str) -> Quota:
    letters = re.sub(r"[^a-z].*", "", instance_type)
    return _ON_DEMAND.get(letters, STANDARD)
