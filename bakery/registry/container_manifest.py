"""The manifest of a container. It travels with the image, so a pulled copy has it too.

The image's /etc/bakery/manifest.json holds the draft and the inventory. What the test finds comes after the last layer
is made, so labels hold that.
"""

from pydantic import Field

from bakery.core.files import Json
from bakery.registry.document import Document, Instant
from bakery.registry.manifest import (
    CheckEntry,
    CompiledPart,
    Inventory,
    LockEntry,
    ResolvedRecipe,
    SharedFacts,
    Timings,
)


class SourceContainer(Document):
    """The image that the builder was started from."""

    name: str = Field(description="Its reference.")
    id: str = Field(description="Its id, which is the digest of its configuration.")


class ContainerAncestor(Document):
    """A container that this one was baked on, with these keys of its own manifest."""

    recipe: str = Field(description="Its recipe.")
    version: str = Field(description="Its version.")
    id: str = Field(description="Its id.")
    resolved_recipe: ResolvedRecipe = Field(description="Its `resolved_recipe`.")
    lock: LockEntry = Field(description="Its `lock`.")
    base: SourceContainer = Field(description="Its `base`.")
    inputs: dict[str, str] = Field(description="Its `inputs`.")


class ContainerDraft(SharedFacts):
    """What is known before the builder starts."""

    version: str = Field(description="The start of the fingerprint, which is also the image's tag.")
    name: str = Field(description="Its reference in the store of the machine that baked it.")
    base: SourceContainer = Field(description="The image that it was baked on, which for a child is its parent.")
    parents: list[ContainerAncestor] = Field(description="The containers below it, from the root to its parent.")
    created: Instant = Field(description="When the bake began, in UTC.")
    client: Json = Field(description="The programs that ran the bake.")

    @property
    def parent(self) -> ContainerAncestor | None:
        """The container that this one was baked directly on, if that is one of ours."""
        return self.parents[-1] if self.parents else None


class ContainerManifest(Inventory, ContainerDraft):
    """All that is known of a container that passed its checks."""

    observed: dict[str, str] = Field(description="What the checks recorded, such as the version that a tool prints.")
    checks: list[CheckEntry] = Field(description="The checks. One that is read from an image has no `detail`.")
    compiled: list[CompiledPart] = Field([], description="What its own bake compiled, or reused from the cache.")
    timings: Timings = Field(description="How long the bake took. Its stages are `build`, `commit` and `test`.")
    id: str = Field(description="The image's id, as `sha256:HEX`.")

    def lineage(self) -> list[ContainerAncestor]:
        """The containers from the root down to this one, which is what a child of it has as `parents`."""
        own = ContainerAncestor(**{key: getattr(self, key) for key in ContainerAncestor.model_fields})
        return [*self.parents, own]
