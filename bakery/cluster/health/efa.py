"""A node's EFA devices in sysfs: how many there are, their ports, and their counters of bytes and errors."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from bakery.cluster.health import asking, survey
from bakery.cluster.health.report import Finding, Remark
from bakery.cluster.health.survey import Survey
from bakery.remote.fleet import Fleet
from bakery.remote.node import Node

_LONGEST_SECONDS = 60
_PCI_ID = "0xefa"
_NAMES = ("efa", "rdmap")  # the driver's, and udev's
_WORKING_PORT = {"state": "ACTIVE", "phys_state": "LinkUp"}

# The driver counts bytes on the wire, and again by operation. Older drivers lack some of the second kind.
_WIRE_BYTES = ("tx_bytes", "rx_bytes")
_OPERATION_BYTES = (
    "send_bytes",
    "recv_bytes",
    "rdma_read_bytes",
    "rdma_read_resp_bytes",
    "rdma_write_bytes",
    "rdma_write_recv_bytes",
)


@dataclass(frozen=True)
class _Allowance:
    """How far an error counter may rise: by a burst, or by a share of the packets if that is more."""

    burst: int = 100
    share: float = 0.001
    is_about_a_peer: bool = False


# The bursts are those that aws/eks-node-monitoring-agent allows. The shares are ours, for a device under load.
_ERRORS = {
    "rx_drops": _Allowance(),
    "rdma_read_wr_err": _Allowance(),
    "rdma_write_wr_err": _Allowance(),
    "retrans_timeout_events": _Allowance(),
    "retrans_pkts": _Allowance(burst=1000, share=0.01),
    "unresponsive_remote_events": _Allowance(is_about_a_peer=True),
    "impaired_remote_conn_events": _Allowance(is_about_a_peer=True),
}


@dataclass(frozen=True)
class Device:
    """An EFA device, which has one port."""

    port: Mapping[str, str]  # its `state` and `phys_state`
    counters: Mapping[str, int]

    def rise(self, earlier: "Device", names: Iterable[str]) -> int:
        """By how much these counters have risen together. One that fell has started again from zero."""
        total = 0
        for name in self.counters.keys() & earlier.counters.keys() & set(names):
            now = self.counters[name]
            total += now - earlier.counters[name] if now >= earlier.counters[name] else now
        return total


# A node's devices by name, or None if they could not be read.
Reading = Mapping[str, Device] | None


def read(fleet: Fleet, nodes: Iterable[Node]) -> dict[Node, Reading]:
    """Each node's devices as they are now."""
    outcomes = asking.each(fleet, dict.fromkeys(nodes, asking.script("read-efa.sh")), _LONGEST_SECONDS)
    return {node: parse(outcome.stdout) if outcome.ok else None for node, outcome in outcomes.items()}


def parse(output: str) -> dict[str, Device]:
    """The EFA devices in the output of `read-efa.sh`. Some types have other RDMA devices too."""
    files: dict[str, dict[str, str]] = defaultdict(dict)
    for line in output.splitlines():
        path, _, value = line.partition(":")
        if "/" in path:
            files[path.partition("/")[0]][path.rpartition("/")[2]] = value.strip()
    devices = {}
    for name, values in files.items():
        is_efa = values["device"].startswith(_PCI_ID) if "device" in values else name.startswith(_NAMES)
        if is_efa:
            # A state reads `4: ACTIVE`.
            port = {key: values[key].rpartition(" ")[2] for key in _WORKING_PORT if key in values}
            devices[name] = Device(port, {key: int(value) for key, value in values.items() if value.isdecimal()})
    return devices


def bytes_moved(before: Reading, after: Reading) -> int | None:
    """How many bytes a node sent and received over EFA between two readings, or None if they cannot tell."""
    if before is None or after is None or before.keys() != after.keys():
        return None
    total = 0
    for name, device in after.items():
        if not device.counters.keys() & before[name].counters.keys() & {*_WIRE_BYTES, *_OPERATION_BYTES}:
            return None
        total += max(device.rise(before[name], _WIRE_BYTES), device.rise(before[name], _OPERATION_BYTES))
    return total


def remarks(found: Survey, devices: Reading, peers: list[Reading], local: bool) -> list[Remark]:
    """What one reading shows. `peers` are those of all nodes of the same type, and this is among them."""
    if devices is None:
        return ["EFA was not checked, since its devices could not be read."]
    said = _of_count(found, len(devices), [len(peer) for peer in peers if peer is not None], local)
    for name, device in devices.items():
        states = [state for key, state in device.port.items() if state != _WORKING_PORT[key]]
        if states:
            said.append(Finding("efa-port", f"The port of the EFA device {name} is {asking.quote(states[0])}."))
        if not device.port:
            said.append(f"The port of the EFA device {name} was not checked, since its state cannot be read.")
        if not device.counters.keys() & _ERRORS.keys():
            said.append(f"The errors of the EFA device {name} were not checked, since its counters cannot be read.")
    return said


def _of_count(found: Survey, count: int, peers: list[int], local: bool) -> list[Remark]:
    kind = found.instance_type
    # Where network cards share devices, a launch asks for fewer than the type's most.
    of_type = (len(kind.efa_cards) or kind.efas) if kind else 0
    expected = max(of_type, survey.usual(peers))
    if count >= expected:
        return []
    if local and not count:
        return ["EFA was not checked, since the local cloud has no devices."]
    is_adopted = not found.node.instance_type
    if kind and not any(peers):
        if is_adopted:
            return [f"EFA was not checked: {kind.name} offers it, but none of these hosts has a device."]
        if not found["efa-module"].ok:
            return ["EFA was not checked, since the image has no efa module."]
    source = f"{kind.name} has" if kind and expected == of_type else "its peers have"
    return [Finding("efa-count", f"It has {count} EFA devices, and {source} {expected}.")]


def error_remarks(before: Reading, after: Reading) -> list[Remark]:
    """The errors between two readings. A counter holds all since its device started, so only a rise is a fault."""
    if not before:
        return []
    if after is None:
        return ["EFA's errors were not checked, since the counters could not be read again."]
    said: list[Remark] = []
    old = set()
    for name, earlier in before.items():
        if name not in after:
            said.append(Finding("efa-count", f"The EFA device {name} went away during the checks."))
            continue
        packets = after[name].rise(earlier, ("tx_pkts", "rx_pkts"))
        for counter, allowance in _ERRORS.items():
            rise = after[name].rise(earlier, [counter])
            sentence = f"{counter} of the EFA device {name} rose by {rise} during the checks"
            if rise <= max(allowance.burst, packets * allowance.share):
                if _was_high(earlier, counter, allowance):
                    old.add(counter)
            elif allowance.is_about_a_peer:
                said.append(f"{sentence}, which points to another node.")
            else:
                said.append(Finding("efa-errors", f"{sentence}."))
    if old:
        said.append(f"EFA has counted many {', '.join(sorted(old))} in the past, but few or none during the checks.")
    return said


def _was_high(device: Device, counter: str, allowance: _Allowance) -> bool:
    packets = device.counters.get("tx_pkts", 0) + device.counters.get("rx_pkts", 0)
    return device.counters.get(counter, 0) > max(allowance.burst, packets * allowance.share)
