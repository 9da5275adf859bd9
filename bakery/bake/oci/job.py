"""What a container's bake needs from this machine. It is gathered for all recipes before the first builder starts."""

from collections.abc import Callable
from dataclasses import dataclass, field

from bakery.bake import job, provenance, secret_inputs
from bakery.bake.oci import store
from bakery.bake.oci.base import Base
from bakery.bake.oci.plan import Step
from bakery.checks.model import Check
from bakery.containers import podman
from bakery.core import times
from bakery.core.frozen import BigFiles
from bakery.registry.container_manifest import ContainerDraft, ContainerManifest, SourceContainer
from bakery.registry.manifest import GitState
from bakery.registry.shelves import Shelf


@dataclass(frozen=True)
class Job:
    """A step that is to be baked."""

    step: Step
    checks: list[Check]
    git: GitState | None
    big_files: BigFiles
    secrets: dict[str, str] = field(repr=False)
    open_shelf: Callable[[], Shelf] | None  # gives the cache of compiled components, unless that is off

    @property
    def has_users_steps(self) -> bool:
        """Whether it runs roles or scripts that may have been written for an AMI alone."""
        spec = self.step.spec
        return bool(spec.scripts) or any(role.kind != "shipped" for role in spec.roles)

    def draft(self, base: Base, parent: ContainerManifest | None, reason: str) -> ContainerDraft:
        """The manifest as far as it is known before the builder starts."""
        step = self.step
        version = store.version_of(step.fingerprint)
        podman_version = podman.run("version", "--format={{.Client.Version}}").stdout.strip()
        return ContainerDraft(
            **provenance.shared_facts(step.recipe, step.pins, step.inputs, reason, self.git),
            version=version,
            name=store.name_of(step.recipe.name, version),
            base=SourceContainer(name=base.name, id=f"sha256:{base.image.id}"),
            parents=parent.lineage() if parent else [],
            created=times.iso(),
            client=provenance.client() | {"podman": podman_version},
        )


def prepare(step: Step, big_files: BigFiles, open_shelf: Callable[[], Shelf] | None) -> Job:
    """Read the step's secrets, copy its big files, and load its checks."""
    secrets = secret_inputs.require(step.recipe)
    big_files.hold(step.spec.files())
    checks = job.checks_of(step.recipe, step.spec, secrets)
    return Job(step, checks, job.git_state(step.recipe.path), big_files, secrets, open_shelf)
