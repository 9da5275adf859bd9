"""One attempt at a container, from the start of its builder to a tagged image. Nothing temporary outlives it."""

import asyncio
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from bakery.bake import builder_inputs, compile_cache, image_test, play, provenance
from bakery.bake.compile_cache import CompileCache
from bakery.bake.image_test import Report
from bakery.bake.oci import builder, labels, store, wandb_run
from bakery.bake.oci.job import Job
from bakery.bake.transcript import AnsibleTranscript
from bakery.checks import runner
from bakery.containers import reconfigure, sandbox, stored
from bakery.containers.stored import StoredImage
from bakery.containers.unnamed import UnnamedImages
from bakery.core import excerpts, files, interrupts, progress
from bakery.core.errors import BakeryError
from bakery.core.files import Json
from bakery.core.settings import Settings
from bakery.recipe import container_env
from bakery.registry.container_manifest import ContainerDraft, ContainerManifest
from bakery.registry.manifest import Timings

# The keys of the base's configuration that say how to run it, which a container keeps.
_KEPT = ("Cmd", "Entrypoint", "ExposedPorts", "StopSignal", "User", "Volumes", "WorkingDir")
_TEST_OPTIONS = ("--network=none", "--shm-size=1g")
_NO_HOST = (
    "A container has no kernel or systemd, and its only user is root. `bakery docs roles in-a-container` shows how to "
    "leave out what needs a host."
)


@dataclass
class Attempt:
    """The three stages of a bake. `begin` makes one."""

    job: Job
    draft: ContainerDraft
    base: StoredImage
    settings: Settings
    folder: Path
    log_path: Path
    transcript: AnsibleTranscript
    cache: CompileCache
    started: float
    stage_seconds: dict[str, float] = field(default_factory=dict)
    unnamed: UnnamedImages = field(default_factory=UnnamedImages)

    def bake(self) -> StoredImage:
        """Run the roles in a builder, and make an image of it that has no name."""
        job = self.job
        spec = job.step.spec
        play.write(self.folder / "ansible", spec, job.big_files, {"bakery_tmpfs_gib": 0})
        play.require_readable_roles(self.folder / "ansible", spec)
        builder_inputs.write(self.folder / "inputs.tar", spec, job.big_files, files.dump_versioned(self.draft.plain()))
        with builder.started(spec, self.folder, self.transcript, self.settings) as running:
            with progress.step(f"Bake {self.draft.name} on {self.draft.base.name}", self.stage_seconds, "build"):
                running.prepare(container_env.undoing(job.step.variables, job.step.root_variables))
                running.run_roles(job.secrets, self.cache.variables)
            with progress.step("Make its layer", self.stage_seconds, "commit"):
                committed = running.commit(self.unnamed)
        return self._configured(committed, {})

    def test(self, candidate: StoredImage) -> Report:
        """Run the checks in a fresh container that has no network. Raises if one fails."""
        with progress.step(f"Test of {self.draft.name}", self.stage_seconds, "test"):
            with sandbox.opened(candidate.id, _TEST_OPTIONS) as container:
                report = asyncio.run(image_test.run(container.execute, self.job.checks, runner.ANY_CAPABILITY))
            for result in report.results:
                self.transcript.write(f"test {result.status}: {result.role}: {result.name}\n{result.detail}")
            report.require_no_failure("test")
            progress.note(report.counts())
            return report

    def register(self, candidate: StoredImage, report: Report) -> tuple[StoredImage, ContainerManifest]:
        """Label the image with how its test went, and tag it with its fingerprint."""
        found = provenance.findings(report) | {"compiled": self.cache.parts(), "timings": self.timings()}
        tested = ContainerManifest(**self.draft.plain(), **found, id="")
        with interrupts.shielded():
            image = self._configured(candidate.id, labels.of_tested(tested, candidate.layers[-1]))
            store.tag(image, self.draft.recipe, self.draft.version)
        self.cache.store(None)
        return image, tested.model_copy(update={"id": f"sha256:{image.id}"})

    def _configured(self, image_id: str, more_labels: dict[str, str]) -> StoredImage:
        """The image's layers under our configuration. A commit's own is that of the builder."""
        step = self.job.step
        config: Json = {"Cmd": ["/bin/bash"]} if "Entrypoint" not in self.base.config else {}
        config |= {key: self.base.config[key] for key in _KEPT if key in self.base.config}
        config["Env"] = [f"{name}={value}" for name, value in step.variables.items()]
        standard = labels.standard(self.draft, step.recipe.written.description)
        config["Labels"] = labels.inherited(self.base) | standard | more_labels
        return stored.read(reconfigure.copy(image_id, config, f"bakery container {self.draft.recipe}", self.unnamed))

    def timings(self) -> Timings:
        """How long the attempt has taken so far."""
        total = round(time.monotonic() - self.started, 2)
        return Timings(**self.stage_seconds, total=total, roles=self.transcript.role_seconds)

    def log_text(self) -> str:
        return excerpts.of_log(self.log_path)

    def record_failure(self, error: BaseException) -> None:
        """Log a failure, and add to its error which bake it was and where to look."""
        words = str(error) or "interrupted"
        self.transcript.write(words)
        wandb_run.record_failure(self.settings, self.draft, self.timings(), self.log_text(), words)
        if isinstance(error, BakeryError):
            advice = [error.remedy]
            task = self.transcript.failed_task
            if task and not task.is_unreachable and self.job.has_users_steps:
                advice.append(_NO_HOST)
            error.message = f"{self.draft.recipe}: {error.message}"
            error.remedy = "\n".join(filter(None, [*advice, f"Log: {self.log_path}"]))


@contextmanager
def begin(job: Job, draft: ContainerDraft, base: StoredImage, settings: Settings) -> Iterator[Attempt]:
    """An attempt. However the block ends, no image is left but the one that was registered."""
    log_path = settings.home / "logs" / "containers" / f"{draft.recipe}-{draft.version}.log"
    log_path.parent.mkdir(parents=True, exist_ok=True)
    settings.cache.mkdir(parents=True, exist_ok=True)
    name = f"{draft.recipe}:{draft.version}"
    with (
        tempfile.TemporaryDirectory(prefix="bakery-") as folder,
        log_path.open("w") as log,
        compile_cache.opened(job.open_shelf, job.step.spec, name) as cache,
    ):
        transcript = AnsibleTranscript(log)
        attempt = Attempt(job, draft, base, settings, Path(folder), log_path, transcript, cache, time.monotonic())
        try:
            yield attempt
        except BaseException as error:
            attempt.unnamed.remove()
            attempt.record_failure(error)
            raise
        attempt.unnamed.remove()
