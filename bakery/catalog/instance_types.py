"""Accelerators and EFA devices by instance type, so that recipes can be checked without credentials.

The data is in instance_types.csv, which scripts/instance_types.py brings up to date.
"""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

from bakery.catalog.gpus import GPUS, Gpu
from bakery.catalog.systems import Arch

TABLE = Path(__file__).with_suffix(".csv")


@dataclass(frozen=True)
class InstanceType:
    name: str
    gpu: Gpu | None
    gpus: int
    efas: int
    arch: Arch = "x86_64"
    unsupported: str | None = None  # an accelerator that bakery builds nothing for

    @property
    def family(self) -> str:
        return self.name.partition(".")[0]

    @property
    def nvswitch(self) -> bool:
        """Whether the node runs a fabric manager. An UltraServer's switches are managed outside its nodes."""
        return self.gpu is not None and self.gpus == 8 and self.gpu.capability >= 80 and self.name[0] == "p"

    @property
    def gpudirect(self) -> bool:
        """Whether a healthy NCCL run between two nodes shows GPUDirect RDMA over EFA.

        These types have `gdr_required` in aws-ofi-nccl's platform table. UltraServers have it too, but their nodes may
        reach each other over NVLink alone.
        """
        return self.nvswitch


def _instance_type(row: dict[str, str]) -> InstanceType:
    arch: Arch = "arm64" if row["arch"] == "arm64" else "x86_64"
    efas = int(row["efas"])
    if gpu := GPUS.get(row["accelerator"]):
        return InstanceType(row["name"], gpu, int(row["accelerators"]), efas, arch)
    return InstanceType(row["name"], None, 0, efas, arch, unsupported=row["accelerator"] or None)


TYPES = {row["name"]: _instance_type(row) for row in csv.DictReader(TABLE.read_text("utf-8").splitlines())}

DEFAULT_BUILDER: dict[Arch, str] = {"x86_64": "c6i.4xlarge", "arm64": "c7g.4xlarge"}


def arch_of(instance_type: str) -> Arch:
    """For a type that is newer than the table: Graviton types have a g after their generation, and Grace a `-gb`."""
    if instance_type in TYPES:
        return TYPES[instance_type].arch
    return "arm64" if re.match(r"a1\.|[a-z]+\d+g|p\d+e?-gb", instance_type) else "x86_64"
