"""What an image is built for."""

from dataclasses import dataclass

from bakery.catalog.gpus import Gpu
from bakery.catalog.instance_types import InstanceType
from bakery.catalog.systems import Arch, System


@dataclass(frozen=True)
class Target:
    """A system, an architecture and the instance types of a recipe's `targets`."""

    system: System
    arch: Arch
    names: tuple[str, ...]
    types: tuple[InstanceType, ...]  # those of `names` that the tables know

    @property
    def unknown_names(self) -> list[str]:
        known = {kind.name for kind in self.types}
        return [name for name in self.names if name not in known]

    @property
    def gpus(self) -> list[Gpu]:
        return list(dict.fromkeys(kind.gpu for kind in self.types if kind.gpu))

    @property
    def capabilities(self) -> list[int]:
        return sorted({gpu.capability for gpu in self.gpus})

    @property
    def gencode(self) -> str:
        """nvcc's options for the targets' GPUs."""
        return " ".join(f"-gencode=arch=compute_{number},code=sm_{number}" for number in self.capabilities)

    @property
    def gpu_architectures(self) -> list[str]:
        return [f"sm_{number}" for number in self.capabilities]

    @property
    def driver_flavours(self) -> list[str]:
        """The kinds of kernel module that suit every target, the best first."""
        if not self.gpus:
            return ["open"]
        order = ["open", "proprietary"]
        if any(gpu.drivers[0] == "proprietary" for gpu in self.gpus):
            order.reverse()
        return [flavour for flavour in order if all(flavour in gpu.drivers for gpu in self.gpus)]
