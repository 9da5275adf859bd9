"""Starting an attempt at an AMI: what is refused for free, and then its version, lease and log."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bakery import aws
from bakery.aws import network
from bakery.aws.lease import Lease
from bakery.bake import compile_cache, plan, provenance
from bakery.bake.ami import expiry, packer
from bakery.bake.ami.attempt import Attempt, new_deadline
from bakery.bake.ami.transcript import Transcript
from bakery.bake.job import Job
from bakery.bake.resume import resumption
from bakery.bake.resume.resumption import Resumption
from bakery.catalog.systems import DEBIAN
from bakery.core.errors import BadInput, BakeryError
from bakery.recipe.base_image import BaseImage
from bakery.recipe.model import Recipe
from bakery.registry import admission
from bakery.registry.images import Image
from bakery.registry.manifest import Manifest
from bakery.registry.record import Record
from bakery.registry.shelves import BucketShelf
from bakery.remote import ssh


@contextmanager
def begin(cloud: aws.Cloud, job: Job, keep_builder: bool) -> Iterator[Attempt]:
    """Refuse what can be refused for free, and reserve a version. However the block ends, it is cleaned up after."""
    step = job.step
    assert step.base
    started = time.monotonic()
    _require_access(cloud, step.recipe, step.base)
    subnets = network.offering(cloud, _subnets(cloud, job.resumption), step.recipe.instance_type)
    tool = packer.find(cloud.settings, cloud.is_local)
    record = Record(cloud)
    record.ensure()
    parent = _manifest_of_parent(record, step.parent) if step.parent else None
    version = job.trial.version if job.trial else record.reserve_version(step.recipe.name)
    draft = provenance.draft(provenance.recipe_facts(step, version, step.base, parent, job.git), cloud, tool.version)
    if job.trial:
        draft = draft.model_copy(update={"name": job.trial.name})
    if job.is_resumed:
        draft = resumption.as_resumed(draft, by_its_parent=job.resumption is None)
    if job.resumption:
        lease = resumption.lease_of(cloud, job.resumption.builder)
    else:
        lease = Lease(cloud, new_deadline(cloud), is_registered=admission.is_recorded)

    log_path = _log_path(cloud, draft.name)
    log_path.parent.mkdir(parents=True, exist_ok=True)
    open_shelf = (lambda: BucketShelf(record)) if cloud.settings.compile_cache else None
    # A mix is no recipe's image, and a kept builder may hold what a failed bake or its user has left there.
    may_store = not job.trial and not job.is_resumed
    with (
        tempfile.TemporaryDirectory(prefix="bakery-") as folder,
        log_path.open("w") as log,
        compile_cache.opened(open_shelf, step.spec, draft.name, may_store) as cache,
    ):
        attempt = Attempt(
            cloud=cloud,
            job=job,
            base=step.base,
            draft=draft,
            record=record,
            tool=tool,
            folder=Path(folder),
            log_path=log_path,
            transcript=Transcript(log),
            cache=cache,
            started=started,
            keep_builder=keep_builder,
            subnets=subnets,
            lease=lease,
        )
        try:
            yield attempt
        except BaseException as error:
            failure = attempt.fail(error)
            if failure is error:
                raise
            raise failure from error
        attempt.finish()


def _require_access(cloud: aws.Cloud, recipe: Recipe, base: BaseImage) -> None:
    """Refuse a bake that could not reach its builder, or would outlast its credentials."""
    ssh.require_route(cloud)
    expiry.require_time(cloud, lambda: plan.last_bake_seconds(cloud, recipe))
    if network.route(cloud) == "session_manager" and base.owner == DEBIAN:
        remedy = 'Set ssh = "private", or bake on a base of your own that has the agent.'
        raise BadInput("Session Manager needs the SSM agent, which Debian's images lack.", remedy)


def _subnets(cloud: aws.Cloud, going_on: Resumption | None) -> list[network.Subnet]:
    """Those of the settings, unless a kept builder's security group is in another VPC."""
    subnets = network.require_subnets(cloud)
    if going_on and subnets[0].vpc_id != going_on.instance["VpcId"]:
        return network.find_subnets(cloud, {"subnet-id": going_on.instance["SubnetId"]})
    return subnets


def _manifest_of_parent(record: Record, parent: Image) -> Manifest:
    try:
        return record.manifest(parent.recipe, parent.version)
    except BakeryError as error:
        force = f"`bakery build {parent.recipe} --force`"
        if force not in error.remedy:
            error.remedy += f" Or bake the parent again with {force}."
        raise


def _log_path(cloud: aws.Cloud, name: str) -> Path:
    if cloud.is_local:  # it counts versions of its own, so its logs stay apart
        return cloud.settings.home / "local" / "logs" / f"{name}.log"
    return cloud.settings.home / "logs" / f"{cloud.account}-{cloud.region}" / f"{name}.log"
