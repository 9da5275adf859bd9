"""What the rules look at: the versions that a recipe's image will hold. None means absent or not known."""

from dataclasses import dataclass

from bakery.catalog import releases
from bakery.catalog.components import Components
from bakery.catalog.gpus import Gpu
from bakery.catalog.systems import System
from bakery.core.versions import at_least, look_up
from bakery.recipe.env_libraries import EnvLibraries
from bakery.recipe.model import Recipe


@dataclass(frozen=True)
class Stack:
    """One recipe of a chain, with the libraries of its conda envs."""

    recipe: Recipe
    envs: list[EnvLibraries]

    @property
    def components(self) -> Components:
        return self.recipe.components

    @property
    def system(self) -> System:
        return self.recipe.system

    @property
    def gpus(self) -> list[Gpu]:
        return self.recipe.target.gpus

    def version(self, component: str) -> str | None:
        """The component's option `version`."""
        found = self.components.present().get(component)
        version = found.option("version") if found else None
        return None if version is None else str(version)

    def has(self, component: str) -> bool:
        return component in self.components.present()

    def requiring(self, *needs: str) -> list[str]:
        """The components that require all of these."""
        present = self.components.present()
        return [name for name, component in present.items() if set(needs) <= set(component.definition.meta.requires)]

    @property
    def driver(self) -> str | None:
        return self.version("nvidia_driver")

    @property
    def cuda(self) -> str | None:
        return self.version("cuda")

    @property
    def nccl(self) -> str | None:
        return self.version("nccl")

    @property
    def installer(self) -> str | None:
        return self.version("efa")

    @property
    def driver_flavour(self) -> str | None:
        """The kernel modules, as the recipe that installs the driver chooses them for its own targets."""
        driver = self.components.nvidia_driver
        return driver.flavour_for(self.recipe.owner("nvidia_driver").target) if driver else None

    @property
    def compiled_plugin(self) -> str | None:
        plugin = self.components.aws_ofi_nccl
        return plugin.version if plugin and plugin.source == "source" else None

    @property
    def bundled_plugin(self) -> str | None:
        """The installer's plugin, if that is the one in use. For an installer newer than known, the newest known."""
        first = self.system.plugin_from_installer.get(self.recipe.target.arch)
        if self.compiled_plugin or not at_least(self.installer, first):
            return None
        return look_up(releases.PLUGIN_OF_INSTALLER, self.installer)

    @property
    def plugin(self) -> str | None:
        return self.compiled_plugin or self.bundled_plugin

    @property
    def plugin_title(self) -> str:
        if self.compiled_plugin:
            return f"aws-ofi-nccl {self.compiled_plugin}"
        return f"aws-ofi-nccl {self.bundled_plugin}, which EFA installer {self.installer} brings,"

    @property
    def uses_nccl(self) -> bool:
        in_envs = any(env.nccl for env in self.envs)
        return self.has("nccl") or bool(self.requiring("nccl")) or in_envs

    @property
    def on_own_base(self) -> bool:
        return self.recipe.on_own_base
