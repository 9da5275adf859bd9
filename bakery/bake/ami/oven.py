"""One bake, from the launch of its builder to a registered image. Nothing temporary outlives it."""

import itertools
import shlex
import shutil
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from bakery import aws, tracking
from bakery.aws import amis, deadline, instances, lease, network, prices, tags
from bakery.aws.leftovers import Leftover
from bakery.bake import manifest, plan
from bakery.bake.ami import boot_test, builder, expiry, failures, packer, template, workspace
from bakery.bake.ami.transcript import Transcript
from bakery.bake.plan import Step
from bakery.catalog.systems import DEBIAN
from bakery.checks import load as load_checks
from bakery.checks import stored as stored_checks
from bakery.core import progress, times, waiting
from bakery.core.errors import BadInput, BakeryError
from bakery.core.files import Json
from bakery.registry import admission
from bakery.registry.images import Image
from bakery.registry.manifest import Draft, Manifest
from bakery.registry.record import Record, folder
from bakery.remote import ssh

_TEST_LIFETIME = timedelta(hours=1)


class Oven:
    def __init__(self, cloud: aws.Cloud, step: Step, keep: bool) -> None:
        """Does all that can refuse the bake for free, and reserves its version."""
        assert step.base
        self.cloud, self.step, self.recipe, self.base, self.keep = cloud, step, step.recipe, step.base, keep
        self.started = time.monotonic()
        self.timings: dict[str, float] = {}
        self.checks = load_checks.of(self.recipe)
        ssh.require_route(cloud)
        expiry.require_time(cloud, lambda: plan.estimate(cloud, step)["seconds"])
        if network.route(cloud) == "session_manager" and self.base.owner == DEBIAN:
            remedy = 'Set ssh = "private", or bake on a base of your own that has the agent.'
            raise BadInput("Session Manager needs the SSM agent, which Debian's images lack.", remedy)
        self.subnets = network.offering(cloud, network.require_subnets(cloud), self.recipe.instance_type)
        self.packer = packer.find(cloud.settings, cloud.is_local)
        self.record = Record(cloud)
        self.record.ensure()
        parent = self.record.manifest(step.parent.recipe, step.parent.version).plain() if step.parent else None
        self.version = self.record.reserve_version(self.recipe.name)
        self.name = f"{self.recipe.name}-{self.version}"
        facts = {"region": cloud.region, "local": cloud.is_local, "created": times.iso(), "created_by": cloud.caller}
        self.manifest = manifest.opening(
            step, self.version, parent, **facts, client=manifest.client(self.packer.version)
        )
        self.lease = lease.Lease(cloud, self._deadline(), is_registered=admission.is_recorded)
        self.instance_id: str | None = None  # the one that is at work
        self.ami: Json | None = None
        self.is_registering = False
        # The local cloud counts versions of its own, so its logs stay apart.
        place = Path("local/logs") if cloud.is_local else Path("logs", f"{cloud.account}-{cloud.region}")
        self.log = cloud.settings.home / place / f"{self.name}.log"

    def bake(self) -> Image:
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="bakery-") as scratch, self.log.open("w") as log:
            self.folder, self.transcript = Path(scratch), Transcript(log, self._note_launch)
            try:
                raw = self._build()
                self._test(raw)
                image = self._register(raw)
            except BaseException as error:
                failure = self._fail(error)
                if failure is error:
                    raise
                raise failure from error
            self.lease.kept.update([raw["ImageId"], *amis.snapshots_of(raw)])
            self.lease.try_release()
            return image

    def track(self, error: str | None = None) -> None:
        log = self.log.read_text(errors="replace")
        tracking.record(self.cloud.settings, manifest.as_run(self._timed_manifest(), log, error))

    def _timed_manifest(self) -> Json:
        total = {"total": round(time.monotonic() - self.started, 2), "roles": self.transcript.role_seconds}
        seconds = sum(self.timings.values())  # the builder's and the test instance's
        cost = prices.of_instances(self.cloud, [self.recipe.instance_type], seconds, self.recipe.spec.builder.spot)
        return {"timings": self.timings | total, "cost": cost, **self.manifest}

    def _marks(self, role: str) -> dict[str, str]:
        return {tags.ROLE: role, tags.RECIPE: self.recipe.name}

    def _image_tags(self) -> dict[str, str]:
        return admission.identity_tags(Draft.model_validate(self.manifest)) | {
            tags.STATE: tags.BUILDING,
            tags.BUCKET: self.record.bucket,
        }

    def _build(self) -> Json:
        cloud = self.cloud
        with progress.step(f"Bake {self.name} on {self.base.name}", self.timings, "packer"):
            marks = tags.specifications(self.lease.tags, "security-group")
            self.group = network.security_group(cloud, f"bakery-{self.lease.id}", self.subnets[0].vpc_id, marks)
            self.lease.hold("security group", self.group)
            network.allow_ssh(cloud, self.group, self.subnets[0])
            key_pair = self.lease.key_pair("builder", self.folder / "builder.key")
            launch = self._launch(key_pair, self.subnets[0])
            workspace.write(self.folder, self.recipe, self.step.pins, self.manifest, cloud.settings, launch)
            if self.recipe.spec.roles:
                builder.check_syntax(cloud, self.packer, self.folder, [role.name for role in self.recipe.spec.roles])
            self._run_packer(key_pair)
            self.instance_id = None
            raw = waiting.wait_for(self._available_image, f"{self.name} to be listed", 300)
            self.ami = raw
            # In GovCloud and China, Packer does not tag an image as it makes it.
            if tags.LEASE not in tags.of(raw):
                admission.add_tags(cloud, raw, self.lease.tags | self._image_tags())
            return raw

    def _launch(self, key_pair: str, subnet: network.Subnet) -> template.Launch:
        cloud, route = self.cloud, network.route(self.cloud)
        return template.Launch(
            region=cloud.region,
            source_ami=self.base.ami_id,
            root_device=self.base.root_device,
            disk_gib=max(self.recipe.disk_gib, self.base.disk_gib),
            ami_name=self.name,
            # The image is born with the run's tags. Packer's step for other tags deletes it if one listing lags.
            image_tags={},
            run_tags=self._image_tags() | self.lease.tags | self._marks("builder") | {"Name": self.name},
            expires=times.iso(self.lease.expires),
            route=route,
            ssh_port=cloud.ssh_port if route == "public" else 22,
            subnet=subnet.id,
            security_group=self.group,
            key_pair=key_pair,
            local_endpoint=cloud.ec2.meta.endpoint_url if cloud.is_local else None,
            external_plugins=self.packer.needs_plugins,
        )

    def _run_packer(self, key_pair: str) -> None:
        retries = failures.Retries(self.cloud, self.subnets, self.recipe.instance_type)
        while True:
            try:
                builder.run(self.lease, self.packer, self.folder, self.transcript, self.keep)
                return
            except BakeryError as failure:
                if not retries.prepare(failure):
                    raise
            self.subnets = retries.subnets
            self.lease = replace(self.lease, expires=self._deadline())  # the wait is not the builder's time
            launch = self._launch(key_pair, self.subnets[0])
            (self.folder / template.FILE).write_text(template.render(self.recipe, self.cloud.settings, launch))

    def _deadline(self) -> datetime:
        return times.now() + times.parse_duration(self.cloud.settings.bake_timeout)

    def _note_launch(self, instance_id: str) -> None:
        self.instance_id = instance_id
        self.lease.hold("instance", instance_id)

    def _available_image(self) -> Json | None:
        return next(iter(amis.own_amis(self.cloud, {"name": self.name, "state": "available"})), None)

    def _test(self, raw: Json) -> None:
        cloud = self.cloud
        with progress.step(f"Boot test of {self.name}", self.timings, "boot_test"):
            admission.require_imdsv2(cloud, raw["ImageId"])
            key = self.folder / "boot-test.key"
            instance = self._launch_test_instance(raw["ImageId"], key)
            host = ssh.instance_host(cloud, instance, self.recipe.system.ssh_user, key)
            report = boot_test.run(host, self.checks, cloud.is_local, own_kernel=self.recipe.own_kernel)
            for result in report.results:
                self.transcript.write(f"boot test {result.status}: {result.role}: {result.name}\n{result.detail}")
            found = {name: report.manifest[name] for name in ("packages", "builder", "kernel")}
            self.manifest |= found | manifest.checked(report.results)
            if failure := report.failure():
                raise failure
            progress.note(", ".join(f"{count} {status}" for status, count in report.counts().items()))

    def _launch_test_instance(self, ami_id: str, key: Path) -> Json:
        cloud, own = self.cloud, replace(self.lease, expires=times.now() + _TEST_LIFETIME)
        marks = self.recipe.spec.tags | own.tags | self._marks("boot-test") | {"Name": f"{self.name} boot test"}
        marks |= boot_test.instance_tags(self.recipe)
        request = {
            "ImageId": ami_id,
            "InstanceType": self.recipe.instance_type,
            "MinCount": 1,
            "MaxCount": 1,
            # A key of its own shows that the image takes a new one, and no longer the builder's.
            "KeyName": own.key_pair("boot-test", key),
            "UserData": deadline.user_data(times.iso(own.expires)),
            "InstanceInitiatedShutdownBehavior": "terminate",
            "TagSpecifications": tags.specifications(marks, "instance", "volume", "network-interface"),
            **instances.instance_profile(cloud.settings.instance_profile),
            **(instances.spot_market() if self.recipe.spec.builder.spot else {}),
        }
        # The bake is paid for, so a shortage is waited out; the builder may still count against a quota too.
        zones = itertools.cycle(self.subnets)

        def attempt() -> list[str]:
            interface = {"DeviceIndex": 0, "SubnetId": next(zones).id, "Groups": [self.group]}
            return instances.run(cloud, request | {"NetworkInterfaces": [interface | instances.public_address(cloud)]})

        ids = aws.retrying(attempt, *aws.NO_CAPACITY, *aws.NO_QUOTA, timeout=5 if cloud.is_local else 900)
        self._note_launch(ids[0])
        if network.route(cloud) == "public":
            instances.wait_until(cloud, ids, "running")
            return instances.with_addresses(cloud, ids)[0]
        return instances.wait_until(cloud, ids, "running")[0]

    def _register(self, raw: Json) -> Image:
        with progress.step(f"Register {self.name}"):
            self.instance_id = None
            with suppress(*aws.FAILURES):  # the release tries again, and reports it
                self.lease.end_instances()
            self.manifest = self._timed_manifest() | {"ami_id": raw["ImageId"]}
            log = self.log.read_text(errors="replace")
            stored_checks.store(self.record, self.recipe.name, self.version, self.checks)
            self.is_registering = True
            return admission.admit(self.record, raw, Manifest.model_validate(self.manifest), log, self.recipe.spec.tags)

    def _fail(self, error: BaseException) -> BaseException:
        """Clean up and record the failure. Gives the error to raise."""
        failure = aws.explain(error) if isinstance(error, aws.ERRORS) else error
        notes, kept = [], []
        if isinstance(failure, BakeryError):
            with suppress(*aws.FAILURES):
                notes = self._ended_by_others()
                kept = self._keep_instance() if self.keep else []
        if not kept:
            self.lease.try_release(self._unfinished_image(), thorough=True)
        words = str(failure) or "interrupted"
        with suppress(OSError, *aws.FAILURES):
            self.transcript.write(words)
            self.record.put(f"{folder(self.recipe.name, self.version)}/build.log", self.log.read_text(errors="replace"))
        self.track(words)
        if isinstance(failure, BakeryError):
            failure.message = f"{self.name}: {failure.message}"
            hint = "" if self.keep or not failure.details else "--keep-builder keeps the failing instance for a look."
            failure.remedy = "\n".join(filter(None, [*notes, *kept, failure.remedy, hint, f"Log: {self.log}"]))
        return failure

    def _ended_by_others(self) -> list[str]:
        """Why an instance went away, which neither Packer nor SSH can tell."""
        states = [*instances.LIVE, "terminated"]
        found = instances.matching(self.cloud, {f"tag:{tags.LEASE}": self.lease.id, "instance-state-name": states})
        reasons = [(raw, raw.get("StateReason", {}).get("Code")) for raw in found]
        notes = [
            instances.why_ended(raw) for raw, code in reasons if code not in (None, "Client.UserInitiatedShutdown")
        ]
        if times.now() >= self.lease.expires:
            notes.append(
                f"The builder reached its deadline; raise `bake_timeout` ({self.cloud.settings.bake_timeout})."
            )
        return notes

    def _unfinished_image(self) -> list[Leftover]:
        """The image to remove, by its id, since listings may not show it yet. None once its manifest is written."""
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
        if self.instance_id is None:
            return []
        ids = [self.instance_id]
        [raw] = instances.describe_changed(self.cloud, ids, lambda raw: raw["State"]["Name"] != "pending")
        if raw["State"]["Name"] != "running":
            return []
        marks = tags.of(raw)
        key = self.lease.folder / "login.key"
        shutil.copy(self.folder / f"{marks[tags.ROLE]}.key", key)
        self.lease.remove_some(lambda item: item.kind == "image", self._unfinished_image())
        host = ssh.instance_host(self.cloud, raw, self.recipe.system.ssh_user, key)
        return [
            f"Kept {self.instance_id} until {marks[tags.EXPIRES]}:\n  {shlex.join(host.command())}",
            f"`bakery sweep --run {self.cloud.settings.run_id} --yes` ends it sooner.",
        ]
