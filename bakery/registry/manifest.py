"""The manifest: what an image was baked from, what is installed on it, and how its boot test went.

It grows with the bake. `RecipeFacts` need no cloud, a `Draft` is what is known before the builder starts, the builder
adds the `Inventory` to the image's own copy, and the `Manifest` is what the record keeps of a finished image.
"""

from pydantic import Field

from bakery.core.files import Json
from bakery.registry.document import Document, Instant, Status


class SourceImage(Document):
    """The AMI that the builder was launched from."""

    ami_id: str = Field(description="Its id.")
    name: str = Field(description="Its name.")
    owner: str = Field(description="The account that owns it.")


class Distribution(Document):
    """The operating system, as /etc/os-release names it."""

    id: str = Field(description="Its `ID` in /etc/os-release, such as `debian`.")
    version: str = Field(description="Its `VERSION_ID`, such as `13`.")
    packager: str = Field(description="Its package manager: `apt`, `dnf` or `yum`.")


class LockedBase(Document):
    """The base image that the lock chose."""

    request: str = Field(description="What the recipe asked for, in words.")
    owner: str = Field(description="The account that owns the image.")
    name: str = Field(description="The image's name, which is the same in every region.")


class LockedArchive(Document):
    """A download, as the lock fixed it."""

    source: str = Field(description="Its address with any credentials masked, or `file:NAME` for a local file.")
    sha256: str = Field(description="Its checksum.")


class LockedEnvironment(Document):
    """A conda environment, as the lock fixed it."""

    request: str = Field(description="A digest of what the recipe asked for.")
    conda: list[str] = Field(description="One line for each conda package.")
    pip: list[str] = Field([], description="One line for each pip package.")


class LockedGalaxyItem(Document):
    """An Ansible role or collection, as the lock fixed it."""

    origin: str = Field(description="`galaxy`, `git`, `url` or `path`.")
    source: str = Field("", description="Its address or path, with any credentials masked.")
    version: str = Field("", description="Its version, or for a role from git the branch or tag.")
    commit: str = Field("", description="Its commit, if it is from git.")
    sha256: str = Field(description="The digest of its files.")


class LockedGalaxy(Document):
    """What the recipe's `galaxy` installed, with the dependencies."""

    request: str = Field(description="A digest of what the requirements file asked for.")
    roles: dict[str, LockedGalaxyItem] = Field({}, description="The roles, by name.")
    collections: dict[str, LockedGalaxyItem] = Field({}, description="The collections, by name.")

    def by_label(self) -> dict[str, LockedGalaxyItem]:
        """Each under words such as `role geerlingguy.ntp`."""
        roles = {f"role {name}": item for name, item in self.roles.items()}
        return roles | {f"collection {name}": item for name, item in self.collections.items()}


class LockEntry(Document):
    """The recipe's own entry in bakery.lock. A part that is empty is left out."""

    base: LockedBase | None = Field(None, description="The base image. A child recipe has none.")
    archives: dict[str, LockedArchive] = Field({}, description="The downloads, by name.")
    environments: dict[str, LockedEnvironment] = Field({}, description="The conda environments, by name.")
    galaxy: LockedGalaxy | None = Field(None, description="The Ansible roles and collections of the recipe's `galaxy`.")


class BuilderOptions(Document):
    """The recipe's `builder`, with all its other keys."""

    instance_type: str = Field(description="The type of the builder and of the test instance.")
    disk_gib: int = Field(description="The size of the root disk that the recipe asked for.")


class ResolvedRecipe(Document):
    """A recipe after `extends`, `--set` and the defaults, with all its other keys. Secrets are masked."""

    os: str = Field(description="The operating system.")
    arch: str = Field(description="The processor architecture.")
    targets: list[str] = Field(description="The instance types that the image is for. The first is the default.")
    base: Json = Field(description="The recipe's `base`.")
    builder: BuilderOptions = Field(description="The recipe's `builder`, with all its keys.")
    components: dict[str, Json] = Field(description="The options of each component.")
    vars: Json = Field(description="The recipe's `vars`.")
    tags: Json = Field({}, description="The recipe's `tags`.")
    gate: Json | None = Field(None, description="The gate at the time of the bake, if there was one.")
    gates: dict[str, Json] = Field({}, description="The recipe's `gates` at that time, if it had any.")
    scan: Json | None = Field(None, description="The recipe's `scan` at that time, if it had one.")


class Ancestor(Document):
    """An image that this one was baked on, with these keys of its own manifest."""

    recipe: str = Field(description="Its recipe.")
    version: str = Field(description="Its version.")
    ami_id: str = Field(description="Its AMI.")
    resolved_recipe: ResolvedRecipe = Field(description="Its `resolved_recipe`.")
    lock: LockEntry = Field(description="Its `lock`.")
    base: SourceImage = Field(description="Its `base`.")
    inputs: dict[str, str] = Field(description="Its `inputs`.")


class GitState(Document):
    """The checkout that a bake was started from."""

    commit: str = Field(description="The commit that was checked out.")
    dirty: bool = Field(description="Whether there were changes beyond it.")


class Client(Document):
    """The programs that ran the bake."""

    bakery: str = Field(description="bakery's version.")
    ansible: str = Field(description="ansible-core's version.")
    boto3: str = Field(description="boto3's version.")
    packer: str = Field(description="Packer's version.")
    python: str = Field(description="Python's version.")
    platform: str = Field(description="The operating system and processor, such as `Linux x86_64`.")
    ci: dict[str, str] = Field(description="The variables that name a CI run, such as `GITHUB_RUN_ID`.")


class SystemPackage(Document):
    """A package that dpkg or rpm lists."""

    name: str = Field(description="Its name.")
    version: str = Field(description="Its version, with the epoch if it has one.")
    arch: str = Field(description="Its architecture, as the package manager spells it.")
    source: str | None = Field(None, description="Its source package, which advisories name. Older manifests lack it.")
    source_version: str | None = Field(None, description="That package's version, with the epoch if it has one.")
    held: bool = Field(False, description="Whether the package manager is told not to upgrade it.")


class InstalledCondaPackage(Document):
    """A package in a conda environment."""

    name: str = Field(description="Its name.")
    version: str = Field(description="Its version.")
    build: str = Field(description="Its build string.")
    channel: str = Field(description="The name of its channel.")
    subdir: str = Field(description="Its platform, such as `linux-64`.")


class PipPackage(Document):
    """A package that pip or uv put into a conda environment."""

    name: str = Field(description="Its name.")
    version: str = Field(description="Its version.")


class PythonPackage(Document):
    """A Python package anywhere on the disk."""

    name: str = Field(description="Its name.")
    version: str = Field(description="Its version.")
    folder: str | None = Field(None, description="For a copy inside another package, its folder in site-packages.")
    system_package: str | None = Field(None, description="The system package that its files belong to, if any.")
    conda_package: str | None = Field(None, description="The conda package that its files belong to, if any.")


class Packages(Document):
    """What the package managers list on the image."""

    system: list[SystemPackage] = Field(description="The operating system's packages.")
    conda: dict[str, list[InstalledCondaPackage]] = Field(description="conda packages, by the environment's path.")
    pip: dict[str, list[PipPackage]] = Field(description="pip packages in bakery's conda environments, by path.")
    python: dict[str, list[PythonPackage]] | None = Field(
        None, description="All Python packages, by the path of their environment or folder. Older manifests lack it."
    )
    unreadable: dict[str, str] = Field({}, description="What may hold a package and could not be read, and why.")

    @property
    def is_partial(self) -> bool:
        """Whether an older release listed them: without source packages, and with Python's only in conda's envs."""
        return self.python is None


class BuilderMachine(Document):
    """The instance that the image was baked on."""

    cpus: int | None = Field(description="Its number of processors.")
    memory_gib: int = Field(description="Its memory.")
    kernel: str = Field(description="The kernel that it ran.")
    glibc: str = Field(description="The version of its C library.")
    gcc: str | None = Field(description="The version of its compiler, or null if it had none.")
    python: str = Field(description="The version of the system's Python.")


class CheckEntry(Document):
    """How one check ended."""

    role: str = Field(description="The role that the check belongs to.")
    name: str = Field(description="The check's name.")
    status: Status = Field(description="`passed`, `failed` or `untested`.")
    detail: str = Field(description="The end of its output, or why it was not run.")
    seconds: float = Field(0, description="How long it took, in seconds.")


class CompiledPart(Document):
    """Something that a role compiled with `bakery_compile`, or took from the cache of compiled components."""

    name: str = Field(description="Its name, which as a rule is the component's.")
    key: str = Field(description="The hash of all that shapes it, under which the cache keeps it.")
    reused: bool = Field(description="Whether it came from the cache.")
    sha256: str | None = Field(None, description="The checksum of its tar file, if it is from or for the cache.")
    compiled_by: str | None = Field(None, description="The name of the image whose bake made that file.")


class Timings(Document):
    """How long a bake took, in seconds."""

    packer: float = Field(0, lt=1e9, description="From the builder's launch until the AMI was available.")
    boot_test: float = Field(0, lt=1e9, description="The boot test, with the launch of its instance.")
    total: float = Field(description="The whole bake.")
    roles: dict[str, float] = Field(description="Each role, in the order in which they ran.")


class SharedFacts(Document):
    """What the recipe and the lock decide, for an AMI and for a container alike."""

    recipe: str = Field(description="The recipe's name.")
    version: str = Field(description="The day in UTC and a count, such as `20260131.2`.")
    name: str = Field(description="The AMI's name: `RECIPE-VERSION`.")
    fingerprint: str = Field(description="The hash of all that shaped the image.")
    os: str = Field(description="The operating system, such as `debian13`.")
    distribution: Distribution | None = Field(None, description="What `os` stands for. Older manifests lack it.")
    arch: str = Field(description="`x86_64` or `arm64`.")
    reason: str = Field(description="Why it was baked.")
    components: dict[str, Json] = Field(description="The options of each component, also of those from a parent.")
    left_out: list[str] = Field(description="The components that a bake on the local cloud could not install.")
    resolved_recipe: ResolvedRecipe = Field(
        description="The recipe after `extends`, `--set` and the defaults, with secrets masked."
    )
    lock: LockEntry = Field(description="The recipe's own entry in the lock.")
    git: GitState | None = Field(description="The recipe's checkout, or null outside a repository.")
    inputs: dict[str, str] = Field(description="A digest of each thing that shaped the image, by a name in words.")

    def component_versions(self) -> dict[str, str]:
        """Each component's `version`, else its `source`, else an empty string."""
        return {
            name: str(options.get("version") or options.get("source") or "")
            for name, options in self.components.items()
        }


class RecipeFacts(SharedFacts):
    """Those of an AMI. A template from `bakery render` has no more than this."""

    ssh_user: str = Field(description="The login user.")
    own_kernel: bool = Field(False, description="Whether it was baked with `--local --kernel`.")
    resumed: bool = Field(False, description="Whether `build --resume` made it, or the parent that it was baked on.")
    base: SourceImage = Field(description="The AMI that it was baked on, which for a child is its parent's image.")
    parents: list[Ancestor] = Field(description="The images that it was baked on, from the root to its parent.")

    @property
    def parent(self) -> Ancestor | None:
        """The image that this one was baked directly on, if that is one of ours."""
        return self.parents[-1] if self.parents else None


class Draft(RecipeFacts):
    """What is known before the builder starts."""

    region: str = Field(description="The region in which it was baked.")
    local: bool = Field(description="Whether it was baked on the local cloud.")
    created: Instant = Field(description="When the bake began, in UTC.")
    created_by: str = Field(description="The ARN of who baked it.")
    client: Client = Field(description="The programs that ran the bake.")


class Inventory(Document):
    """What the builder finds on itself, and adds to the draft in /etc/bakery/manifest.json."""

    kernel: str | None = Field(description="The image's kernel, or null if it has none, as on the local cloud.")
    packages: Packages = Field(description="The installed packages.")
    builder: BuilderMachine = Field(description="The instance that it was baked on.")


class Manifest(Inventory, Draft):
    """All that is known of an image that passed its boot test."""

    observed: dict[str, str] = Field(description="What the checks recorded, such as the version that a tool prints.")
    checks: list[CheckEntry] = Field(description="The boot test's checks.")
    compiled: list[CompiledPart] = Field([], description="What its own bake compiled, or reused from the cache.")
    timings: Timings = Field(description="How long the bake took, in seconds.")
    cost: float | None = Field(description="What its instances cost in US dollars, or null if no price was known.")
    snapshot_bytes: int | None = Field(
        None,
        ge=0,
        lt=2**63,
        description="The size of all the blocks in its snapshots, or null if the cloud did not tell it.",
    )
    ami_id: str = Field(description="The AMI in the region in which it was baked.")

    def lineage(self) -> list[Ancestor]:
        """The images from the root down to this one, which is what a child of it has as `parents`."""
        own = Ancestor(
            recipe=self.recipe,
            version=self.version,
            ami_id=self.ami_id,
            resolved_recipe=self.resolved_recipe,
            lock=self.lock,
            base=self.base,
            inputs=self.inputs,
        )
        return [*self.parents, own]


class ManifestStub(Document):
    """The one key of a manifest that a clean-up needs, so that damage to another key does not stop it."""

    ami_id: str = Field(description="The AMI that the manifest belongs to.")
