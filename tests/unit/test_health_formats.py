"""Reading the kernel log, nvidia-smi and EFA's counters. `standins/sick_node.py` names the formats' sources."""

import pytest

from bakery.cluster.health import Finding, NodeReport, efa, nvidia_smi, xids
from bakery.cluster.health.survey import Section
from tests.standins.sick_node import LOST_GPU, listing, report, xid


def sorted_out(remarks):
    return NodeReport(0, "i-0").with_remarks(remarks)


def kinds(remarks):
    return [(finding.kind, finding.is_hardware) for finding in remarks if isinstance(finding, Finding)]


# The last four are the samples in leptonai/gpud's and NVIDIA/NVSentinel's tests, and the driver's own message.
@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (xid(79, "pid='<unknown>', name=<unknown>, GPU has fallen off the bus."), [("xid-79", True)]),
        (xid(79, "GPU has fallen off the bus.", "0000:53:00"), [("xid-79", True)]),
        ("NVRM: GPU 0000:53:00.0: GPU has fallen off the bus.", [("xid-79", True)]),
        (f"{xid(79)}\nNVRM: GPU 0000:53:00.0: GPU has fallen off the bus.", [("xid-79", True)]),
        (xid(95, place="PCI:0000:53:00 GPU-I:05 GPU-CI:00"), [("xid-95", True)]),
        ("\n".join([xid(119), xid(119), xid(48)]), [("xid-119", False), ("xid-48", True)]),
        ("\n".join(map(xid, (13, 31, 43, 45, 94, 126, 7, 790))), []),
        (xid(13, "pid=79, name=Fatal 48, Graphics Exception"), []),
        (xid(149, "NETIR_LINK_EVT  Fatal   XC0 i0 Link 01 (0x021425c6 0x00000000)"), [("xid-149", False)]),
        ("nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 12028, Non-fatal, Link 32 egress non-posted PRIV error", []),
        ("nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 12 LTSSM Fault Up", [("sxid-20034", False)]),
        (
            "NVRM: The NVIDIA GPU 0000:b3:00.0\n"
            "    NVRM: (PCI ID: 10de:26b5) installed in this system has\n"
            "    NVRM: fallen off the bus and is not responding to commands.",
            [("xid-79", True)],
        ),
    ],
)
def test_only_a_fatal_xid_is_a_finding(log, expected):
    assert kinds(xids.remarks(Section(log, 0))) == expected


def test_the_fatal_xids_are_those_for_which_eks_replaces_a_node():
    # WellKnownXidCodes in monitors/nvidia/classify/xid.go of aws/eks-node-monitoring-agent.
    theirs = [46, 48, 54, 62, 63, 64, 74, 79, 95, 109, 110, 119, 120, 136, 140, 142, 143, 151, 155, 156, 158]
    assert [code for code in range(200) if kinds(xids.remarks(Section(xid(code), 0)))] == theirs


def test_an_applications_xids_are_one_warning():
    [warning] = xids.remarks(Section("\n".join(map(xid, (31, 13, 31))), 0))
    assert "Xid 13, 31" in warning


def test_neither_mig_devices_nor_a_lost_gpu_count_as_gpus():
    assert nvidia_smi.count(f"{listing(2)}\n  MIG 1g.10gb     Device  0: (UUID: MIG-1)\n{LOST_GPU}") == 2


BEFORE_TURING = {"Single Bit": {"Device Memory": 9, "Total": 9}, "Double Bit": {"Device Memory": 2, "Total": 2}}


@pytest.mark.parametrize(
    ("path", "value", "words"),
    [
        ("ECC Errors/Volatile/DRAM Uncorrectable", 3, "uncorrectable ECC errors: 3 since"),
        ("ECC Errors/Volatile/SRAM Uncorrectable SEC-DED", 1, "uncorrectable ECC errors: 1 since"),
        ("ECC Errors/Volatile", {"SRAM Correctable": 5, "SRAM Uncorrectable": 4}, "errors: 4 since"),
        ("ECC Errors/Volatile", BEFORE_TURING, "errors: 2 since"),
        ("ECC Errors/Aggregate/SRAM Threshold Exceeded", "Yes", "more SRAM errors"),
        ("ECC Errors/TPC Repair Pending", "Yes", "needs a reset to repair"),
        ("Remapped Rows/Pending", "Yes", "needs a reset to remap"),
        ("Remapped Rows/Remapping Failure Occurred", "Yes", "failed to remap"),
        ("Retired Pages/Pending Page Blacklist", "Yes", "needs a reboot"),
        ("Fabric/Health/Summary", "Unhealthy", "'Summary: Unhealthy'"),
        ("Fabric/Health/Bandwidth", "Degraded", "'Bandwidth: Degraded'"),
    ],
)
def test_a_fault_in_nvidia_smis_report_names_its_gpu(path, value, words):
    [finding] = nvidia_smi.remarks(nvidia_smi.parse(report(2, {path: value})))
    assert words in finding.sentence and "00000000:54:00.0" in finding.sentence
    assert finding.is_hardware == (not path.startswith("Fabric"))


@pytest.mark.parametrize(
    ("path", "value", "action"),
    [
        ("GPU Recovery Action", "Reboot", "Reboot"),
        ("GPU Recovery Action", "Drain and Reset", "Drain and Reset"),
        ("GPU Reset Status/Reset Required", "Yes", "Reset"),
        ("Remapped Rows", "GPU requires reset", "Reset"),
        ("GPU Recovery Action", "N/A", None),
        ("GPU Reset Status/Reset Required", "Requested functionality has been deprecated", None),
    ],
)
def test_a_gpu_whose_driver_asks_for_a_recovery_has_a_fault(path, value, action):
    expected = Finding("gpu-reset", f"The GPU at 00000000:54:00.0 has a fault, and its driver asks for: {action}.")
    assert nvidia_smi.remarks(nvidia_smi.parse(report(2, {path: value}))) == ([expected] if action else [])


def test_corrected_errors_and_those_of_a_gpus_past_are_no_fault():
    changes = {
        "ECC Errors/Volatile/DRAM Correctable": 900,
        "ECC Errors/Aggregate/DRAM Uncorrectable": 7,
        "Remapped Rows/Uncorrectable Error": 2,
    }
    assert nvidia_smi.remarks(nvidia_smi.parse(report(2, changes))) == []


def test_a_gpu_without_ecc_counts_is_said_to_be_unchecked():
    gpus = nvidia_smi.parse(report(2, {"ECC Errors/Volatile": {"DRAM Uncorrectable": "N/A"}, "Remapped Rows": "N/A"}))
    assert nvidia_smi.remarks(gpus) == ["ECC errors were not checked on 1 of 2 GPUs, which show no counts."]


def reading(**counters):
    return {"rdmap0s0": efa.Device({}, counters)}


@pytest.mark.parametrize(
    ("before", "after", "moved"),
    [
        (reading(tx_bytes=500, rx_bytes=5), reading(tx_bytes=600, rx_bytes=55), 150),
        (reading(tx_bytes=0, rdma_write_bytes=0), reading(tx_bytes=110, rdma_write_bytes=100), 110),
        (reading(tx_bytes=0, rdma_read_bytes=0), reading(tx_bytes=1, rdma_read_bytes=100), 100),
        (reading(tx_bytes=10**12), reading(tx_bytes=10**12), 0),
        (reading(tx_bytes=10**12), reading(tx_bytes=70), 70),
        ({}, {}, 0),
        (reading(), reading(), None),
        (reading(tx_bytes=0), None, None),
        ({}, reading(tx_bytes=10**12), None),
    ],
    ids=["both ways", "not twice", "RDMA", "old total", "reset", "no device", "no counters", "unread", "new device"],
)
def test_the_bytes_moved_between_two_readings(before, after, moved):
    assert efa.bytes_moved(before, after) == moved


@pytest.mark.parametrize(
    ("counter", "before", "after", "packets", "outcome"),
    [
        ("rx_drops", 0, 100, 0, "nothing"),
        ("rx_drops", 0, 101, 0, "finding"),
        ("rdma_write_wr_err", 5000, 5500, 0, "finding"),
        ("rdma_write_wr_err", 5000, 5000, 0, "warning"),
        ("retrans_pkts", 0, 5000, 10**4, "finding"),
        ("retrans_pkts", 0, 5000, 10**8, "nothing"),
        ("unresponsive_remote_events", 0, 5000, 0, "warning"),
    ],
)
def test_only_errors_that_rise_on_the_node_itself_are_its_fault(counter, before, after, packets, outcome):
    readings = reading(tx_pkts=0, **{counter: before}), reading(tx_pkts=packets, **{counter: after})
    found = sorted_out(efa.error_remarks(*readings))
    assert (len(found.findings), len(found.warnings)) == (outcome == "finding", outcome == "warning")
