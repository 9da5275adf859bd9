"""The EC2 quotas that a project's bakes and gates need, with as many at once as its nightly workflow runs."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from bakery import aws
from bakery.aws import network, vpc
from bakery.cluster import request
from bakery.core.errors import BadInput, BakeryError
from bakery.recipe import merge
from bakery.recipe.load import load
from bakery.recipe.model import Recipe

NIGHTLY = Path(".github/workflows/nightly.yml")


@dataclass(frozen=True)
class Quota:
    purpose: str
    code: str
    what: str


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
    quota: Quota
    amount: int
    reason: str


# Checked in every project, since any can bake and qualify the shipped recipes.
USUAL = (
    Need(STANDARD, 32, "a default builder and its boot test"),
    Need(P, 192, "two p4d nodes"),
    Need(ADDRESSES, 2, "two nodes with several interfaces"),
)


def _on_demand_quota(instance_type: str) -> Quota:
    letters = re.sub(r"[^a-z].*", "", instance_type)
    return _ON_DEMAND.get(letters, STANDARD)


def _of_recipe(cloud: aws.Cloud, recipe: Recipe) -> Iterator[Need]:
    builder = network.describe_type(cloud, recipe.instance_type)
    on_demand = _on_demand_quota(recipe.instance_type)
    quota = _SPOT.get(on_demand) if recipe.spec.builder.spot else on_demand
    if quota:
        # The builder may still count when its boot test starts.
        yield Need(quota, 2 * builder["VCpuInfo"]["DefaultVCpus"], f"the builder and boot test of {recipe.name}")

    gate = recipe.spec.gate
    node_type = gate and (gate.instance_type or next(iter(recipe.target.names), None))
    if gate and node_type:
        node, reason = network.describe_type(cloud, node_type), f"the gate of {recipe.name}"
        yield Need(_on_demand_quota(node_type), gate.nodes * node["VCpuInfo"]["DefaultVCpus"], reason)
        if len(request.interface_layout(node)) > 1 and network.route(cloud) == "public":
            yield Need(ADDRESSES, gate.nodes, reason)


def _of_jobs(cloud: aws.Cloud) -> list[list[Need]]:
    """A job of the nightly is a root recipe and its descendants, which it bakes and qualifies in turn."""
    jobs: dict[str, list[Need]] = {}
    for name in merge.of_project():
        # `check` and `build` say what is wrong with a recipe.
        with suppress(BadInput):
            chain = load(name).chain
            for recipe in chain:
                jobs.setdefault(chain[0].name, []).extend(_of_recipe(cloud, recipe))
    return list(jobs.values())


def _jobs_at_once() -> int | None:
    """None if the workflow sets no plain limit, so that all may run at once."""
    if not NIGHTLY.exists():
        return 1
    try:
        return int(YAML(typ="safe").load(NIGHTLY)["jobs"]["bake"]["strategy"]["max-parallel"])
    except (YAMLError, LookupError, TypeError, ValueError):
        return None


def needs(cloud: aws.Cloud) -> list[Need]:
    """For each quota, the most that can be in use at one time."""
    largest = {need.quota: need for need in USUAL}
    if not (Path("recipes").is_dir() or NIGHTLY.exists()):
        return list(USUAL)
    peaks: dict[Quota, list[Need]] = {}
    for job in _of_jobs(cloud):
        for quota in dict.fromkeys(need.quota for need in job):
            peak = max((need for need in job if need.quota == quota), key=lambda need: need.amount)
            peaks.setdefault(quota, []).append(peak)
    at_once = _jobs_at_once()
    for quota, of_jobs in peaks.items():
        together = sorted(of_jobs, key=lambda need: need.amount, reverse=True)[:at_once]
        amount, reason = sum(need.amount for need in together), together[0].reason
        if len(together) > 1:
            reason = f"{len(together)} jobs at once (`max-parallel` in {NIGHTLY})"
        if quota not in largest or amount > largest[quota].amount:
            largest[quota] = Need(quota, amount, reason)
    return list(largest.values())


def require(cloud: aws.Cloud, need: Need) -> str:
    value, what = vpc.quota(cloud, need.quota.code), need.quota.what
    if value < need.amount:
        ask = f"aws service-quotas request-service-quota-increase --service-code ec2 --quota-code {need.quota.code}"
        cause = f"{value} of the {need.amount} {what} needed for {need.reason}."
        raise BakeryError(cause, f"{ask} --desired-value {need.amount}")
    return f"{value} {what}; {need.amount} are needed for {need.reason}"
