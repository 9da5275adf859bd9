"""Reading `nvidia-smi -L` and `nvidia-smi -q`, and the faults that a GPU's report shows."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from bakery.cluster.health.report import Finding, Remark

_LISTED = re.compile(r"^GPU \d+: ", re.MULTILINE)
_HEADING = re.compile(r"^GPU ([0-9A-Fa-f]+:[0-9A-Fa-f:.]+)[ \t]*$", re.MULTILINE)
# Before Turing the counts are by place, with a total. Since then they are by kind of memory.
_UNCORRECTABLE = re.compile(r"ECC Errors/Volatile/(Double Bit/Total|[SD]RAM Uncorrectable.*)")

# The fields that say `Yes` on a GPU whose memory is not sound, each with its finding's kind and words.
_MEMORY_FLAGS = {
    "Remapped Rows/Remapping Failure Occurred": ("remap-failure", "has failed to remap a faulty memory row"),
    "Remapped Rows/Pending": ("remap-pending", "needs a reset to remap a faulty memory row"),
    "Retired Pages/Pending Page Blacklist": ("remap-pending", "needs a reboot to retire a faulty memory page"),
    "ECC Errors/Channel Repair Pending": ("repair-pending", "needs a reset to repair a memory channel"),
    "ECC Errors/TPC Repair Pending": ("repair-pending", "needs a reset to repair a processing cluster"),
    "ECC Errors/Aggregate/SRAM Threshold Exceeded": ("ecc-sram", "has had more SRAM errors than NVIDIA allows"),
}
# The values of `GPU Recovery Action` that ask for one. Older drivers have the two flags instead.
_RECOVERY_ACTIONS = ("Reset", "Reboot", "Drain P2P", "Drain and Reset")
_RESET_FLAGS = ("GPU Reset Status/Reset Required", "GPU Reset Status/Drain and Reset Recommended")
# This stands in the place of each value that such a GPU can no longer give, its ECC counts among them.
_UNREADABLE = "GPU requires reset"
_FABRIC_FAULTS = {
    "Summary": ("Unhealthy", "Limited Capacity"),
    "Bandwidth": ("Degraded",),
    "Route Unhealthy": ("True",),
}


@dataclass(frozen=True)
class Gpu:
    """One GPU's part of `nvidia-smi -q`."""

    address: str
    fields: Mapping[str, str]  # by their path, such as `Remapped Rows/Pending`

    @property
    def uncorrectable_errors(self) -> int | None:
        """The count since the driver loaded, or None if the GPU keeps none. Older errors are no present fault."""
        counts = [value for path, value in self.fields.items() if _UNCORRECTABLE.fullmatch(path) and value.isdecimal()]
        return sum(map(int, counts)) if counts else None

    @property
    def recovery_action(self) -> str | None:
        """What the driver asks for after a fault, or None if the GPU needs nothing."""
        action = self.fields.get("GPU Recovery Action")
        if action in _RECOVERY_ACTIONS:
            return action
        if _UNREADABLE in self.fields.values() or "Yes" in map(self.fields.get, _RESET_FLAGS):
            return "Reset"
        return None

    @property
    def is_in_a_fabric(self) -> bool:
        """Whether it has begun to register with NVSwitches."""
        return self.fields.get("Fabric/State") in ("In Progress", "Completed")

    @property
    def is_busy(self) -> bool:
        return "Processes/Process ID" in self.fields


def count(listing: str) -> int:
    """The number of GPUs in `nvidia-smi -L`, which also lists MIG devices and GPUs that it cannot reach."""
    return len(_LISTED.findall(listing))


def parse(report: str) -> list[Gpu]:
    """The GPUs of `nvidia-smi -q`."""
    _, *parts = _HEADING.split(report)
    return [Gpu(address, _fields(text)) for address, text in zip(parts[::2], parts[1::2], strict=True)]


def _fields(text: str) -> dict[str, str]:
    """The values of lines that are nested by their indentation."""
    fields = {}
    names_by_depth: dict[int, str] = {}
    for line in filter(str.strip, text.splitlines()):
        depth = len(line) - len(line.lstrip())
        name, _, value = line.partition(":")
        names_by_depth = {outer: known for outer, known in names_by_depth.items() if outer < depth}
        names_by_depth[depth] = name.strip()
        fields["/".join(names_by_depth.values())] = value.strip()
    return fields


def remarks(gpus: list[Gpu]) -> list[Remark]:
    """The faults of the GPUs' memory and links, and those that their driver knows of."""
    found: list[Remark] = []
    for gpu in gpus:
        found += _memory_faults(gpu) + _fabric_faults(gpu)
        if action := gpu.recovery_action:
            found.append(
                Finding("gpu-reset", f"The GPU at {gpu.address} has a fault, and its driver asks for: {action}.")
            )
    uncounted = sum(gpu.uncorrectable_errors is None for gpu in gpus)
    if uncounted:
        found.append(f"ECC errors were not checked on {uncounted} of {len(gpus)} GPUs, which show no counts.")
    return found


def _memory_faults(gpu: Gpu) -> list[Finding]:
    found = []
    if errors := gpu.uncorrectable_errors:
        sentence = f"The GPU at {gpu.address} has uncorrectable ECC errors: {errors} since its driver loaded."
        found.append(Finding("ecc", sentence, is_hardware=True))
    for path, (kind, words) in _MEMORY_FLAGS.items():
        if gpu.fields.get(path) == "Yes":
            found.append(Finding(kind, f"The GPU at {gpu.address} {words}.", is_hardware=True))
    return found


def _fabric_faults(gpu: Gpu) -> list[Finding]:
    for name, bad_values in _FABRIC_FAULTS.items():
        value = gpu.fields.get(f"Fabric/Health/{name}")
        if value in bad_values:
            return [Finding("fabric-health", f"The fabric health of the GPU at {gpu.address} shows '{name}: {value}'.")]
    return []
