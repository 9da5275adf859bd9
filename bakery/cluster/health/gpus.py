"""Whether a node has all its GPUs, and whether they are sound."""

from dataclasses import replace

from bakery.cluster import SCRIPTS, gpu_wait
from bakery.cluster.health import asking, nvidia_smi, survey, xids
from bakery.cluster.health.report import Finding, Remark
from bakery.cluster.health.survey import Section, Survey
from bakery.core import process, shell
from bakery.remote.fleet import Outcome

# Exit codes of nvidia-smi(1).
_NO_DRIVER = 9
_HARDWARE_FAULTS = (8, 14, 15)  # no power, a corrupted infoROM, fallen off the bus
_LOST_GPU = "Unable to determine the device handle"


def count(found: Survey) -> int:
    """How many GPUs the node's driver shows."""
    return nvidia_smi.count(found["gpu-list"].text)


def described(found: Survey) -> list[nvidia_smi.Gpu]:
    return nvidia_smi.parse(found["gpu-report"].text)


def remarks(found: Survey, peers: list[Survey], local: bool) -> list[Remark]:
    """What the survey shows of the node's GPUs. `peers` are the nodes of its type, and it is among them."""
    expected, source = _expected(found, peers)
    listing = found["gpu-list"]
    logged = xids.remarks(found["kernel-log"])
    if not listing.is_missing and listing.exit_code != _NO_DRIVER:
        return _of_driver(found, expected, source) + logged
    # An image's driver finds no GPU on any local node. A node that differs from the rest is judged.
    is_like_all = all(peer["gpu-list"].exit_code == listing.exit_code for peer in peers)
    if expected and local and (listing.is_missing or is_like_all):
        return ["GPUs were not checked, since the local cloud has none.", *_if_read(found, logged)]
    if expected:
        failure = _failure(listing)
        return [replace(failure, sentence=f"It shows no GPUs, and {source} {expected}. {failure.sentence}"), *logged]
    if not found.type_name:
        return [f"GPUs were not checked, if it has any. {_failure(listing).sentence}", *_if_read(found, logged)]
    return _if_read(found, logged)


def _if_read(found: Survey, logged: list[Remark]) -> list[Remark]:
    """On a node without GPUs, a kernel log that cannot be read is not worth a word."""
    return logged if found["kernel-log"].ok else []


def _expected(found: Survey, peers: list[Survey]) -> tuple[int, str]:
    """How many GPUs the node should have, and the words that say why."""
    kind = found.instance_type
    # EC2 has described a type that the catalog lacks.
    stated = kind.gpus if kind else found.node.gpus
    # A host without a driver may well be a head node.
    usual = survey.usual([count(peer) for peer in peers if not peer["gpu-list"].is_missing])
    if usual > stated and not found["gpu-list"].is_missing:
        return usual, "its peers have"
    return stated, f"{found.type_name} has" if found.type_name else "it was adopted with"


def _of_driver(found: Survey, expected: int, source: str) -> list[Remark]:
    listing = found["gpu-list"]
    report = found["gpu-report"]
    said: list[Remark] = []
    if (listing.ok or count(found)) and count(found) < expected:
        said.append(Finding("gpu-count", f"nvidia-smi shows {count(found)} GPUs, and {source} {expected}."))
    for section in (listing, report):
        if not section.ok or _LOST_GPU in section.text:
            return [*said, _failure(section), *nvidia_smi.remarks(described(found))]
    if count(found) and not described(found):
        return [*said, "ECC errors and the fabric's health were not checked, since `nvidia-smi -q` shows no GPU."]
    return said + nvidia_smi.remarks(described(found))


def _failure(section: Section) -> Finding:
    if section.is_missing:
        return Finding("gpu-driver", "nvidia-smi is missing.")
    if section.hung:
        return Finding("gpu-hang", f"nvidia-smi hangs: {section.complaint}.")
    is_hardware = section.exit_code in _HARDWARE_FAULTS
    for line in section.text.splitlines():
        if _LOST_GPU in line:
            return Finding("gpu-lost", f"nvidia-smi cannot reach a GPU: {asking.quote(line)}.", is_hardware)
    return Finding("gpu-driver", f"nvidia-smi fails: {section.complaint}.", is_hardware)


def usability_script(found: Survey, local: bool) -> str | None:
    """The script with which a launch waits for the fabric and CUDA. None if nvidia-smi has failed already."""
    if not count(found) or not found["gpu-report"].ok:
        return None
    kind = found.instance_type
    registers = any(gpu.is_in_a_fabric for gpu in described(found))
    if kind and kind.nvswitch and not registers:
        return gpu_wait.probe_script(kind.name, local)
    nvswitch = registers or found["nvswitch"].ok
    return shell.script(SCRIPTS / "gpus-usable.sh", nvswitch=nvswitch, registers=registers, local=local)


def of_usability(outcome: Outcome) -> list[Remark]:
    """The finding in the outcome of `usability_script`."""
    if outcome.ok:
        return []
    if outcome.lost:
        return [asking.loss(outcome)]
    reason = asking.quote(outcome.problem or process.last_line(outcome.stdout))
    if reason.startswith("nvidia-smi fails"):
        return [Finding("gpu-driver", f"{reason}.")]
    kind = "fabric" if "fabric" in reason else "cuda"
    if outcome.problem:
        reason = f"the test of CUDA {reason}"
    return [Finding(kind, f"The GPUs cannot be used: {reason}.")]
