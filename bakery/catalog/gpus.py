"""The NVIDIA GPUs that bakery builds for, and the releases that support each.

First drivers are from the EC2 User Guide's page on public drivers, and for G7 from awslabs/amazon-eks-ami. First NCCL
releases are from NCCL's release notes, and for the H100 from aws-ofi-nccl's `doc/efa-env-var.md`.
"""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: int  # compute capability without the dot
    drivers: tuple[str, ...] = ("open", "proprietary")  # usable kernel modules, the preferred first
    first_driver: str = "0"
    first_cuda: str = "0"  # the first that can compile for it
    first_nccl: str = "2.4.2"  # the first that works over EFA at all
    last_driver: str | None = None  # a branch
    last_cuda: str | None = None  # a major release


_OPEN = ("open",)
_PROPRIETARY = ("proprietary",)
_PROPRIETARY_FIRST = ("proprietary", "open")

M60 = Gpu("M60", 52, _PROPRIETARY, last_driver="580", last_cuda="12")
V100 = Gpu("V100", 70, _PROPRIETARY, first_cuda="9.0", last_driver="580", last_cuda="12")
T4 = Gpu("T4", 75, _PROPRIETARY_FIRST, first_cuda="10.0")
T4G = replace(T4, first_driver="470.82.01")  # beside a Graviton processor
A10G = Gpu("A10G", 86, _PROPRIETARY_FIRST, first_driver="470", first_cuda="11.1", first_nccl="2.7")
L4 = Gpu("L4", 89, first_driver="525", first_cuda="11.8", first_nccl="2.7")
L40S = Gpu("L40S", 89, first_driver="535", first_cuda="11.8", first_nccl="2.7")
# GPUDirect over EFA needs the open modules on these.
A100 = Gpu("A100", 80, _OPEN, first_driver="450", first_cuda="11.0", first_nccl="2.7")
H100 = Gpu("H100", 90, _OPEN, first_driver="530", first_cuda="11.8", first_nccl="2.18")
H200 = Gpu("H200", 90, _OPEN, first_driver="550", first_cuda="11.8", first_nccl="2.18")
# From Blackwell on, there are only open modules.
B200 = Gpu("B200", 100, _OPEN, first_driver="570", first_cuda="12.8", first_nccl="2.25")
B300 = Gpu("B300", 103, _OPEN, first_driver="580", first_cuda="12.9", first_nccl="2.25")
RTX_PRO_6000 = Gpu("RTX PRO 6000", 120, _OPEN, first_driver="575", first_cuda="12.8", first_nccl="2.25")
RTX_PRO_4500 = Gpu("RTX PRO 4500", 120, _OPEN, first_driver="595", first_cuda="12.8", first_nccl="2.25")
# AWS has published no first driver for it. 615 is the branch of CUDA 13.4.
RUBIN = Gpu("Rubin", 107, _OPEN, first_driver="615", first_cuda="13.4", first_nccl="2.32")

# By their names in instance_types.csv, which are those of EC2's DescribeInstanceTypes.
GPUS = {
    "NVIDIA M60": M60,
    "NVIDIA V100": V100,
    "NVIDIA T4": T4,
    "NVIDIA T4g": T4G,
    "NVIDIA A10G": A10G,
    "NVIDIA L4": L4,
    "NVIDIA L40S": L40S,
    "NVIDIA A100": A100,
    "NVIDIA H100": H100,
    "NVIDIA H200": H200,
    "NVIDIA B200": B200,
    "NVIDIA B300": B300,
    "NVIDIA RTX PRO Server 6000": RTX_PRO_6000,
    "NVIDIA RTX PRO 4500": RTX_PRO_4500,
    "NVIDIA Rubin": RUBIN,
}


def first_cuda_that_runs_on(gpu: Gpu) -> str:
    """The oldest CUDA whose binaries can run on the GPU, which takes those of any earlier GPU of its generation."""
    generation = [other for other in GPUS.values() if other.capability // 10 == gpu.capability // 10]
    return min(generation, key=lambda other: other.capability).first_cuda
