"""One attempt at an AMI, from the launch of its builder to a registered image. Nothing temporary outlives it."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from bakery import aws
from bakery.aws import amis, instances, network, prices, tags
from bakery.aws.lease import Lease
from bakery.aws.leftovers import Leftover
from bakery.bake import base_fit, play, provenance, spec_record, wandb_run
from bakery.bake.ami import (
    boot_instance,
    boot_test,
    failures,
    keeping,
    kept_builder,
    packer,
    provision,
    scratch_disk,
    template,
    workspace,
)
from bakery.bake.ami.transcript import Transcript
from bakery.bake.compile_cache import CompileCache
from bakery.bake.image_test import Report
from bakery.bake.job import Job
from bakery.bake.resume import kept, resumption
from bakery.bake.resume.journal import Journal
from bakery.bake.resume.resumption import Resumption
from bakery.checks import stored as stored_checks
from bakery.core import excerpts, progress, times, waiting
from bakery.core.errors import BadInput, BakeryError
from bakery.core.files import Json
from bakery.recipe.base_image import BaseImage
from bakery.recipe.model import Recipe
from bakery.registry import admission, gate_scripts
from bakery.registry.compiled import User
from bakery.registry.images import Image
from bakery.registry.manifest import Draft, Manifest, Timings
from bakery.registry.record import Record, log_key
from bakery.remote import ssh


def new_deadline(cloud: aws.Cloud) -> datetime:
    """When a builder that is launched now ends itself."""
    return times.now() + times.parse_duration(cloud.settings.bake_timeout)


@dataclass
class Attempt:
    """The three stages of a bake, and the clean-up after them. `start.begin` makes one."""

    cloud: aws.Cloud
    job: Job
    base: BaseImage
    draft: Draft
    record: Record
    tool: packer.Packer
    folder: Path
    log_path: Path
    transcript: Transcript
    cache: CompileCache
    started: float
    keep_builder: bool

    # A retry changes these two.
    subnets: list[network.Subnet]
    lease: Lease

    # How far the attempt has come, which the clean-up must know.
    stage_seconds: dict[str, float] = field(default_factory=dict)
    security_group: str = ""
    busy_instance: str | None = None
    has_run_steps: bool = False
    ami: Json | None = None
    report: Report | None = None
    is_registering: bool = False
    # After a failure: whether the roles or the image failed, and whether nothing but bakery ended an instance.
    has_recipe_failed: bool = False
    were_instances_sound: bool = False

    @property
    def recipe(self) -> Recipe:
        return self.job.step.recipe

    @property
    def journal(self) -> Journal:
        return Journal.of(self.lease.folder)

    @property
    def is_recipes_fault(self) -> bool:
        """After `fail`, whether that was the doing of what was baked, and not of AWS or this machine."""
        task = self.transcript.failed_task
        has_task_failed = task is not None and not task.is_unreachable
        return self.were_instances_sound and (has_task_failed or self.has_recipe_failed)

    @contextmanager
    def _blaming_the_recipe(self) -> Iterator[None]:
        try:
            yield
        except BakeryError:
            self.has_recipe_failed = True
            raise

    def bake(self) -> Json:
        """Run the roles on a builder, and make an AMI of it. Gives that AMI."""
        if self.job.resumption:
            return self._bake_on_kept_builder(self.job.resumption)
        return self._bake_with_packer()

    def _bake_on_kept_builder(self, going_on: Resumption) -> Json:
        cloud, name, instance = self.cloud, self.draft.name, going_on.instance
        instance_id = instance["InstanceId"]
        self._note_launch(instance_id)
        key = self.folder / f"{tags.of(instance)[tags.ROLE]}.key"
        shutil.copy(self.lease.folder / kept.KEY, key)
        title = f"Resume {name} on {instance_id}, which is kept until {going_on.builder.expires}"
        with progress.step(title, self.stage_seconds, "packer"):
            self.transcript.write(f"{name}: {self.draft.reason}")
            self.security_group = instance["SecurityGroups"][0]["GroupId"]
            network.allow_ssh(cloud, self.security_group, self.subnets[0])  # our address may have changed
            host = ssh.instance_host(cloud, instance, self.draft.ssh_user, key, self.folder / "known_hosts")
            self._provision_again(going_on, host)
            # The clean-up has taken our key off the builder.
            self.busy_instance = None
            kept.forget(self.lease.folder)
            marks = self.recipe.written.tags | self._run_tags()
            self.transcript.ami_id = kept_builder.start_image(cloud, instance, name, marks)
            self.ami = kept_builder.await_image(cloud, self.transcript.ami_id)
            self.lease.end_instance(instance_id)
            return self.ami

    def _provision_again(self, going_on: Resumption, host: ssh.Host) -> None:
        step, settings = self.job.step, self.cloud.settings
        to_upload, stale = kept_builder.what_it_lacks(step.spec, going_on)
        workspace.write(self.folder, step, self.job.big_files, self.draft, settings, self._launch(""), to_upload)
        builder = going_on.builder
        builder.with_history(builder.history.without_downloads()).save(self.cloud)  # the upload may be cut short
        kept_builder.upload(self.lease, host, self.folder / "inputs.tar", stale)
        resumption.begin(self.cloud, going_on, step)
        self.has_run_steps = True

        if not kept_builder.run_ansible(self.lease, host, self.folder, self._environment(), self.transcript):
            task = self.transcript.failed_task
            if task is None or not task.output:  # only now, since there was no launch that the check could save
                self._require_readable_roles()
            raise play.failure(self.transcript)

    def _require_readable_roles(self) -> None:
        with self._blaming_the_recipe():
            play.require_readable_roles(self.folder / "ansible", self.job.step.spec)

    def _environment(self) -> dict[str, str]:
        journal = self.journal if self.keep_builder else None
        return (
            provision.environment(self.cloud, self.tool, self.folder, self.job.secrets, journal) | self.cache.variables
        )

    def _bake_with_packer(self) -> Json:
        name = self.draft.name
        with progress.step(f"Bake {name} on {self.base.name}", self.stage_seconds, "packer"):
            self._open_network()
            key_pair = self.lease.key_pair("builder", self.folder / "builder.key")
            step = self.job.step
            workspace.write(
                self.folder, step, self.job.big_files, self.draft, self.cloud.settings, self._launch(key_pair)
            )
            self._require_readable_roles()
            if self.keep_builder:
                self.journal.request(step.spec)
            self.has_run_steps = True
            self._run_packer(key_pair)
            self.busy_instance = None
            ami = waiting.wait_for(self._available_image, f"{name} to be listed", 300)
            self.ami = ami
            # In GovCloud and China, Packer does not tag an image as it makes it.
            if tags.LEASE not in tags.of(ami):
                admission.add_tags(self.cloud, ami, self.lease.tags | self._image_tags())
            return ami

    def test(self, ami: Json) -> Report:
        """Boot a fresh instance of the AMI, and run the checks on it. Raises if one fails."""
        cloud = self.cloud
        with progress.step(f"Boot test of {self.draft.name}", self.stage_seconds, "boot_test"):
            if not self.job.trial:  # a mix may pair one image's disk with another's encrypted base
                base_fit.require_as_asked(self.job.step, ami)
            scratch_disk.require_left_out(ami)
            admission.require_imdsv2(cloud, ami["ImageId"])
            key = self.folder / "boot-test.key"
            request = boot_instance.request(self.lease, self.recipe, ami, key)
            instance_id = boot_instance.launch(cloud, request, self.subnets, self.security_group)
            self._note_launch(instance_id)
            instance = boot_instance.wait_until_running(cloud, instance_id)
            host = ssh.instance_host(cloud, instance, self.draft.ssh_user, key)
            user_data = request["UserData"]
            with self._blaming_the_recipe():
                report = boot_test.run(host, user_data, self.job.checks, cloud.is_local, self.recipe.own_kernel)
            self.report = report
            for result in report.results:
                self.transcript.write(f"boot test {result.status}: {result.role}: {result.name}\n{result.detail}")
            with self._blaming_the_recipe():
                report.require_no_failure()
            progress.note(report.counts())
            return report

    def register(self, ami: Json, report: Report) -> tuple[Image, Manifest]:
        """Write the image's record, the manifest last, and make the image ready."""
        recipe, version = self.draft.recipe, self.draft.version
        with progress.step(f"Register {self.draft.name}"):
            self.busy_instance = None
            with suppress(*aws.FAILURES):  # the release tries again, and reports it
                self.lease.end_instances()
            size = amis.snapshot_bytes(self.cloud, ami)
            manifest = provenance.manifest(self.draft, ami["ImageId"], report, self.timings(), self.cost(), size)
            manifest = manifest.model_copy(update={"compiled": self.cache.parts()})
            log = self.log_text()
            stored_checks.store(self.record, recipe, version, self.job.checks)
            spec_record.store(self.record, recipe, version, self.job.step.spec)
            gate_scripts.keep(self.record, recipe, self.recipe.written.all_gates.values())
            self.is_registering = True
            image = admission.admit(self.record, ami, manifest, log, base_fit.image_tags(self.job.step))
            self.cache.store(User(recipe=recipe, version=version, region=self.cloud.region))
            return image, manifest

    def finish(self) -> None:
        """Remove everything but the registered image."""
        assert self.ami
        self.lease.kept.update([self.ami["ImageId"], *amis.snapshots_of(self.ami)])
        self.lease.try_release()

    def fail(self, error: BaseException) -> BaseException:
        """Clean up, and then record the failure. Gives the error to raise."""
        failure = aws.explain(error) if isinstance(error, aws.ERRORS) else error
        causes: list[str] = []
        how_to_go_on: list[str] = []
        if isinstance(failure, BakeryError):
            with suppress(*aws.FAILURES):
                causes = failures.why_instances_ended(self.lease)
                self.were_instances_sound = not causes
                if self.keep_builder:
                    how_to_go_on = self._keep_instance()
        if not how_to_go_on:
            self.lease.try_release(self._unfinished_image(), thorough=True)
        self._record_failure(str(failure) or "interrupted")
        if isinstance(failure, BakeryError):
            advice = [*causes, failure.remedy, *how_to_go_on]
            if not self.job.trial:
                advice += self._advice_for_a_build(failure)
            failure.message = f"{self.draft.name}: {failure.message}"
            failure.remedy = "\n".join(filter(None, [*advice, f"Log: {self.log_path}"]))
        return failure

    def _advice_for_a_build(self, failure: BakeryError) -> list[str]:
        advice = []
        if failure.details and not self.keep_builder and not isinstance(failure, BadInput):
            advice.append("--keep-builder keeps the failing instance, for a look and for --resume.")
        return [*advice, "This version is kept for its log, so the next bake gets a new one."]

    def log_text(self) -> str:
        return excerpts.of_log(self.log_path)

    def _open_network(self) -> None:
        """Make the security group of the builder and the test instance, which lets in only our SSH."""
        subnet = self.subnets[0]
        marks = tags.specifications(self.lease.tags, "security-group")
        self.security_group = network.security_group(self.cloud, f"bakery-{self.lease.id}", subnet.vpc_id, marks)
        self.lease.hold("security group", self.security_group)
        network.allow_ssh(self.cloud, self.security_group, subnet)

    def _image_tags(self) -> dict[str, str]:
        trial = self.job.trial
        identity = trial.identity_tags(self.draft) if trial else admission.identity_tags(self.draft)
        return identity | {tags.STATE: tags.BUILDING, tags.BUCKET: self.record.bucket}

    def _run_tags(self) -> dict[str, str]:
        return self._image_tags() | self.lease.tags | {tags.ROLE: "builder", "Name": self.draft.name}

    def _launch(self, key_pair: str) -> template.Launch:
        cloud = self.cloud
        route = network.route(cloud)
        return template.Launch(
            region=cloud.region,
            base=self.base,
            ami_name=self.draft.name,
            # The image is born with the run's tags. Packer's step for other tags deletes it if one listing lags.
            image_tags={},
            run_tags=self._run_tags(),
            expires=times.iso(self.lease.expires),
            route=route,
            ssh_port=cloud.ssh_port if route == "public" else 22,
            subnet=self.subnets[0].id,
            security_group=self.security_group,
            key_pair=key_pair,
            local_endpoint=cloud.ec2.meta.endpoint_url if cloud.is_local else None,
            external_plugins=self.tool.needs_plugins,
        )

    def _run_packer(self, key_pair: str) -> None:
        """Run it again for as long as it could launch no builder and another try may."""
        retries = failures.Retries(self.cloud, self.subnets, self.recipe.instance_type)
        while True:
            try:
                provision.run(
                    self.lease,
                    self.tool,
                    self.folder,
                    self._environment(),
                    self.transcript,
                    self.keep_builder,
                    self._note_launch,
                )
                return
            except BakeryError as failure:
                if not retries.prepare(failure):
                    raise
            self.subnets = retries.subnets
            self.lease = replace(self.lease, expires=new_deadline(self.cloud))  # the wait is not the builder's time
            template.write(self.folder, self.job.step, self.cloud.settings, self._launch(key_pair))

    def _note_launch(self, instance_id: str) -> None:
        self.busy_instance = instance_id
        self.lease.hold("instance", instance_id)

    def _available_image(self) -> Json | None:
        found = amis.own_amis(self.cloud, {"name": self.draft.name, "state": "available"})
        return found[0] if found else None

    def timings(self) -> Timings:
        """How long the attempt has taken so far."""
        total = round(time.monotonic() - self.started, 2)
        return Timings(**self.stage_seconds, total=total, roles=self.transcript.role_seconds)

    def cost(self) -> float | None:
        """What the builder and the test instance have cost, in US dollars."""
        seconds = sum(self.stage_seconds.values())
        return prices.of_instances(self.cloud, [self.recipe.instance_type], seconds, self.recipe.written.builder.spot)

    def _record_failure(self, words: str) -> None:
        with suppress(OSError):
            self.transcript.write(words)
        if self.job.trial:
            return
        with suppress(OSError, *aws.FAILURES):
            self.record.put(log_key(self.draft.recipe, self.draft.version), self.log_text())
        measurements = wandb_run.Measurements(self.timings(), self.cost())
        if self.report:
            checks = provenance.check_entries(self.report.results)
            measurements = replace(measurements, checks=checks, builder=self.report.inventory.builder)
        wandb_run.record_failure(self.cloud.settings, self.draft, measurements, self.log_text(), words)

    def _unfinished_image(self) -> list[Leftover]:
        """The image to remove, by its id, since listings may not show it yet. Nothing once its manifest is written."""
        ami_id = self.ami["ImageId"] if self.ami else self.transcript.ami_id
        if self.ami and self.is_registering:
            try:
                if admission.is_recorded(self.cloud, self.ami):
                    admission.tag_ready(self.cloud, self.ami)
                    return []
            except aws.FAILURES:
                return []  # a sweep decides
        return [Leftover("image", ami_id)] if ami_id else []

    def _keep_instance(self) -> list[str]:
        """Keep the instance that failed, if it still runs. Gives the lines that say how to reach and end it."""
        if self.busy_instance is None:
            return []
        ids = [self.busy_instance]
        [instance] = instances.describe_changed(self.cloud, ids, lambda raw: raw["State"]["Name"] != "pending")
        if instance["State"]["Name"] != "running":
            return []
        key = self.folder / f"{tags.of(instance)[tags.ROLE]}.key"
        self.lease.remove_some(lambda item: item.kind == "image", self._unfinished_image())
        return keeping.keep(self.lease, instance, key, self.job, self.draft, self.has_run_steps)
