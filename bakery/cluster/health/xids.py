"""The errors that NVIDIA's drivers write to the kernel log: Xids for GPUs, and SXids for NVSwitches."""

import re

from bakery.cluster.health.report import Finding, Remark
from bakery.cluster.health.survey import Section

# The codes for which aws/eks-node-monitoring-agent replaces a node. NVIDIA's Xid catalog says what each means.
_OF_HARDWARE = {
    48: "a double-bit ECC error",
    54: "no auxiliary power",
    63: "a memory row was remapped",
    64: "a memory row could not be remapped",
    74: "an NVLink error",
    79: "it has fallen off the bus",
    95: "an uncontained memory error",
    136: "a link's training failed",
    140: "an ECC error that was not recovered",
    156: "a part of it was retired",
}
# A driver or its firmware can cause these too, and both come with the image.
_OF_HARDWARE_OR_DRIVER = {
    46: "it stopped processing",
    62: "its microcontroller halted",
    109: "a context switch timed out",
    110: "a security fault",
    119: "its GSP did not answer",
    120: "an error of its GSP",
    142: "an error of its video encoder",
    143: "it could not be initialized",
    151: "a key rotation failed",
    155: "an NVLink error that software raised",
    158: "a fatal timeout",
}
# For these the line itself says whether the error is fatal.
_OF_NVLINK_5 = range(144, 151)
_FALLEN_OFF = 79

# Old drivers leave out `PCI:`, and under MIG the instance follows the address.
_XID = re.compile(r"NVRM: Xid \((?:PCI:)?(?P<address>[0-9a-fA-F:.]+)[^)\n]*\): (?P<code>\d+)(?P<rest>.*)")
_FATAL_SXID = re.compile(r"SXid \(PCI:(?P<address>[0-9a-fA-F:.]+)\): (?P<code>\d+), Fatal")
# A GPU that is gone when the driver loads gets no Xid, but a message of three lines.
_LOST_AT_LOAD = re.compile(
    r"NVRM: The NVIDIA GPU (?P<address>[0-9a-fA-F:]+)(?:.*\n){0,2}.*fallen off the bus and is not responding"
)
# This follows Xid 79, and may be all that is left of the two.
_LOST_LATER = re.compile(r"NVRM: GPU (?P<address>[0-9a-fA-F:]+)\.\d: GPU has fallen off the bus")


def remarks(log: Section) -> list[Remark]:
    """A finding for each fatal error since the node's boot, and one warning for all other Xids."""
    if not log.ok:
        return [f"Xid errors were not checked, since the kernel log cannot be read: {log.complaint}."]
    found: list[Remark] = []
    others = set()
    for line in _XID.finditer(log.text):
        code = int(line["code"])
        if finding := _finding(code, line["address"], line["rest"]):
            found.append(finding)
        else:
            others.add(code)
    for line in _LOST_LATER.finditer(log.text):
        if finding := _finding(_FALLEN_OFF, line["address"], ""):
            found.append(finding)
    for line in _LOST_AT_LOAD.finditer(log.text):
        sentence = f"The GPU at {line['address']} had fallen off the bus when the driver loaded."
        found.append(Finding(f"xid-{_FALLEN_OFF}", sentence, is_hardware=True))
    for line in _FATAL_SXID.finditer(log.text):
        sentence = f"The NVSwitch at {line['address']} has logged the fatal SXid {line['code']}."
        found.append(Finding(f"sxid-{line['code']}", sentence))
    if others:
        codes = ", ".join(map(str, sorted(others)))
        found.append(
            f"The kernel log has Xid {codes}. That is not fatal to a GPU, and is often an application's doing."
        )
    return list(dict.fromkeys(found))


def _finding(code: int, address: str, rest: str) -> Finding | None:
    meaning = _OF_HARDWARE.get(code) or _OF_HARDWARE_OR_DRIVER.get(code)
    if code in _OF_NVLINK_5 and "Fatal" in rest.split():
        meaning = "a fatal NVLink error"
    if meaning is None:
        return None
    return Finding(f"xid-{code}", f"The GPU at {address} has logged Xid {code}: {meaning}.", code in _OF_HARDWARE)
