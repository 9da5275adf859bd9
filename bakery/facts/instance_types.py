"""GPUs and EFA devices by instance type, so that recipes can be checked without credentials."""

import re
from dataclasses import dataclass

from bakery.facts.systems import Arch


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: int  # compute capability without the dot
    drivers: tuple[str, ...] = ("open", "proprietary")  # usable kernel modules, the preferred first


V100 = Gpu("V100", 70, ("proprietary",))
T4 = Gpu("T4", 75, ("proprietary", "open"))
A10G = Gpu("A10G", 86, ("proprietary", "open"))
L4 = Gpu("L4", 89)
L40S = Gpu("L40S", 89)
# GPUDirect over EFA needs the open modules on these.
A100 = Gpu("A100", 80, ("open",))
H100 = Gpu("H100", 90, ("open",))
H200 = Gpu("H200", 90, ("open",))
B200 = Gpu("B200", 100, ("open",))
B300 = Gpu("B300", 103, ("open",))


@dataclass(frozen=True)
class InstanceType:
    name: str
    gpu: Gpu | None
    gpus: int
    efas: int

    @property
    def nvswitch(self) -> bool:
        return self.gpu is not None and self.gpus == 8 and self.gpu.capability >= 80 and self.name[0] == "p"

    @property
    def gpudirect(self) -> bool:
        """Whether a healthy NCCL run over EFA uses GPUDirect RDMA: `gdr_required` in aws-ofi-nccl's platform table."""
        return self.nvswitch


def _family(family: str, gpu: Gpu | None, sizes: dict[str, tuple[int, int]]) -> dict[str, InstanceType]:
    return {f"{family}.{s}": InstanceType(f"{family}.{s}", gpu, *counts) for s, counts in sizes.items()}


_SMALL = {"xlarge": (1, 0), "2xlarge": (1, 0), "4xlarge": (1, 0)}
_G = {**_SMALL, "8xlarge": (1, 1), "12xlarge": (4, 1), "16xlarge": (1, 1)}

# Sizes map to (GPUs, EFA devices).
TYPES = {
    **_family("p3dn", V100, {"24xlarge": (8, 1)}),
    **_family("p4d", A100, {"24xlarge": (8, 4)}),
    **_family("p4de", A100, {"24xlarge": (8, 4)}),
    **_family("p5", H100, {"4xlarge": (1, 1), "48xlarge": (8, 32)}),
    **_family("p5e", H200, {"48xlarge": (8, 32)}),
    **_family("p5en", H200, {"48xlarge": (8, 16)}),
    **_family("p6-b200", B200, {"48xlarge": (8, 8)}),
    **_family("p6-b300", B300, {"48xlarge": (8, 16)}),
    **_family("g4dn", T4, {**_G, "metal": (8, 1)}),
    **_family("g5", A10G, {**_G, "24xlarge": (4, 1), "48xlarge": (8, 1)}),
    **_family("g5g", T4, {**_SMALL, "8xlarge": (1, 0), "16xlarge": (2, 0), "metal": (2, 0)}),
    **_family("g6", L4, {**_G, "24xlarge": (4, 1), "48xlarge": (8, 1)}),
    **_family("g6e", L40S, {**_G, "24xlarge": (4, 2), "48xlarge": (8, 4)}),
    **_family("c5n", None, {"9xlarge": (0, 1), "18xlarge": (0, 1), "metal": (0, 1)}),
    **_family("c6gn", None, {"16xlarge": (0, 1)}),
    **_family("c7gn", None, {"16xlarge": (0, 1), "metal": (0, 1)}),
    **_family("hpc6a", None, {"48xlarge": (0, 1)}),
    **_family("hpc7g", None, {"4xlarge": (0, 1), "8xlarge": (0, 1), "16xlarge": (0, 1)}),
}

DEFAULT_BUILDER: dict[Arch, str] = {"x86_64": "c6i.4xlarge", "arm64": "c7g.4xlarge"}


def arch_of(instance_type: str) -> Arch:
    """Graviton types have a g after their generation, and Grace types a `-gb`."""
    return "arm64" if re.match(r"a1\.|[a-z]+\d+g|p\d+e?-gb", instance_type) else "x86_64"
