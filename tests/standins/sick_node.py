"""A stand-in for what a node's tools and sysfs say of its GPUs and EFA devices, sound or not.

Sources:
- The fields of `nvidia-smi -q` and its exit codes are those of nvidia-smi(1). Their spelling and nesting are those of
  a public report of driver 580.119.02, and for `Remapped Rows` of the manual. Public reports give the line for a GPU
  that cannot be reached and the value `GPU requires reset`, and NVML's "Fabric definitions" the values under `Health`.
- Xid lines follow the format strings in src/nvidia/src/kernel/gpu/rc/kernel_rc.c of NVIDIA/open-gpu-kernel-modules.
- The counters are EFA_DEFINE_PORT_STATS in kernel/linux/efa/src/efa_verbs.c of amzn/amzn-drivers. Their paths, the PCI
  id and the port's states are as monitors/networking/efa/efa.go of aws/eks-node-monitoring-agent reads them.
- src/nccl_ofi_system.cpp of aws/aws-ofi-nccl reads the instance type from the same DMI file.
"""

import shlex
from dataclasses import dataclass, field

from tests.standins.gpu_node import NO_DRIVER, GpuNode

LOST_GPU = "Unable to determine the device handle for GPU6: 0000:C1:00.0: Unknown Error"
REFUSED = "dmesg: read kernel buffer failed: Operation not permitted"
COUNTERS = """tx_bytes tx_pkts rx_bytes rx_pkts rx_drops send_bytes send_wrs recv_bytes recv_wrs rdma_read_wrs
rdma_read_bytes rdma_read_wr_err rdma_read_resp_bytes rdma_write_wrs rdma_write_bytes rdma_write_wr_err
rdma_write_recv_bytes retrans_bytes retrans_pkts retrans_timeout_events unresponsive_remote_events
impaired_remote_conn_events"""

_ECC_COUNTS = {
    "SRAM Correctable": 0,
    "SRAM Uncorrectable Parity": 0,
    "SRAM Uncorrectable SEC-DED": 0,
    "DRAM Correctable": 0,
    "DRAM Uncorrectable": 0,
}
_SOUND_GPU = {
    "Product Name": "NVIDIA H100 80GB HBM3",
    "MIG Mode": {"Current": "Disabled", "Pending": "Disabled"},
    "GPU Reset Status": {"Reset Required": "No", "Drain and Reset Recommended": "No"},
    "GPU Recovery Action": "None",
    "ECC Mode": {"Current": "Enabled", "Pending": "Enabled"},
    "ECC Errors": {
        "Volatile": _ECC_COUNTS,
        "Aggregate": _ECC_COUNTS | {"SRAM Threshold Exceeded": "No"},
        "Aggregate Uncorrectable SRAM Sources": {"SRAM L2": 0, "SRAM SM": 0},
        "Channel Repair Pending": "No",
        "TPC Repair Pending": "No",
    },
    "Retired Pages": {"Single Bit ECC": "N/A", "Double Bit ECC": "N/A", "Pending Page Blacklist": "N/A"},
    "Remapped Rows": {
        "Correctable Error": 0,
        "Uncorrectable Error": 0,
        "Pending": "No",
        "Remapping Failure Occurred": "No",
    },
    "Fabric": {
        "State": "Completed",
        "Status": "Success",
        "Health": {"Summary": "Healthy", "Bandwidth": "Full", "Route Unhealthy": "False"},
    },
    "Processes": "None",
}


def _lines(fields, changes, above=()):
    for name, value in fields.items():
        path = (*above, name)
        value = changes.get("/".join(path), value)
        indented = "    " * len(path) + name
        if isinstance(value, dict):
            yield indented
            yield from _lines(value, changes, path)
        else:
            yield f"{indented:55}: {value}"


def report(gpus=8, changes=None):
    """`nvidia-smi -q`. The last GPU has the `changes`, which are values or sections by their path."""
    lines = ["==============NVSMI LOG==============", "", f"{'Attached GPUs':55}: {gpus}"]
    for number in range(gpus):
        own = changes if changes and number == gpus - 1 else {}
        lines += [f"GPU 00000000:{0x53 + number:02X}:00.0", *_lines(_SOUND_GPU, own), ""]
    return "\n".join(lines)


def listing(gpus):
    """`nvidia-smi -L`."""
    return "\n".join(f"GPU {number}: NVIDIA H100 80GB HBM3 (UUID: GPU-{number})" for number in range(gpus))


def xid(code, text="pid=4242, name=python3, Ch 00000008", place="PCI:0000:53:00"):
    return f"[ 1843.308145] NVRM: Xid ({place}): {code}, {text}"


def printing(text, exit_code=0):
    """A program that prints this."""
    return f"#!/bin/sh\nprintf '%s\\n' {shlex.quote(text)}\nexit {exit_code}\n"


def nvidia_smi(gpus=8, changes=None):
    listed, described = shlex.quote(listing(gpus)), shlex.quote(report(gpus, changes))
    return f"#!/bin/sh\ncase $1 in\n-L) echo {listed} ;;\n-q) echo {described} ;;\n*) exit 2 ;;\nesac\n"


MISSING = printing("not found", 127)
WITHOUT_DRIVER = printing(NO_DRIVER, 9)


@dataclass(frozen=True)
class Machine:
    """A node's programs and files. By default it is a sound one with 8 GPUs and 4 EFA devices."""

    programs: dict = field(default_factory=dict)  # in place of the usual ones
    efas: int = 4
    files: dict = field(default_factory=dict)  # by their path from the root, in place of the usual ones

    def install(self, root):
        """Put its programs in `root`/bin, and its sysfs in `root`/sys."""
        programs = {
            "nvidia-smi": nvidia_smi(),
            "dmesg": printing("[    0.000000] Linux version 6.1"),
            "sudo": printing("sudo: a password is required", 1),
            "journalctl": printing("No journal files were opened due to insufficient permissions.", 1),
            "modinfo": printing("name: efa"),
            "systemctl": GpuNode().systemctl(),
            "python3": printing("0"),  # what cuInit gives
        }
        files = {f"bin/{name}": text for name, text in (programs | self.programs).items()}
        for number in range(self.efas):
            device = f"sys/class/infiniband/rdmap{number}s0"
            files[f"{device}/device/device"] = "0xefa1\n"
            files[f"{device}/ports/1/state"] = "4: ACTIVE\n"
            files[f"{device}/ports/1/phys_state"] = "5: LinkUp\n"
            files |= {f"{device}/ports/1/hw_counters/{counter}": "0\n" for counter in COUNTERS.split()}
        for name, text in (files | self.files).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
            (root / name).chmod(0o755)
