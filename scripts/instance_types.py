"""Brings bakery/catalog/instance_types.csv up to date with moto's recording of EC2's DescribeInstanceTypes.

Rows of types that moto lacks (retired ones, and those sold only as reservations) are kept. They are written by hand
from the EC2 User Guide. Where that says only that a type has EFA, its row has one device.
"""

import csv
import sys
from typing import Any

import botocore.session
from moto.ec2.models.instance_types import INSTANCE_TYPES

from bakery.catalog.instance_types import TABLE

COLUMNS = ("name", "arch", "efas", "accelerator", "accelerators")
# Where DescribeInstanceTypes lists devices. Inferentia is in two of them.
DEVICE_LISTS = {
    "GpuInfo": "Gpus",
    "NeuronInfo": "NeuronDevices",
    "InferenceAcceleratorInfo": "Accelerators",
    "FpgaInfo": "Fpgas",
    "MediaAcceleratorInfo": "Accelerators",
}


def accelerator_of(described: dict[str, Any]) -> tuple[str, int]:
    """The name and the number of a type's accelerators."""
    for section, key in DEVICE_LISTS.items():
        if section not in described:
            continue
        device = described[section][key][0]
        maker = device.get("Manufacturer", "AWS")
        name = device["Name"]
        if not name.startswith(maker):
            name = f"{maker} {name}"
        if device.get("GpuPartitionSize", 1) < 1:
            return f"fractional {name} vGPU", 1
        return name, device["Count"]
    return "", 0


def row_of(name: str, described: dict[str, Any]) -> dict[str, Any]:
    """The table's row for a type that DescribeInstanceTypes describes so."""
    is_arm = described["ProcessorInfo"]["SupportedArchitectures"][0].startswith("arm64")
    efas = described["NetworkInfo"].get("EfaInfo", {}).get("MaximumEfaInterfaces", 0)
    accelerator, count = accelerator_of(described)
    # moto's record of trn2u has no devices.
    if not accelerator and name.startswith("trn"):
        accelerator = "AWS Trainium"
    return {
        "name": name,
        "arch": "arm64" if is_arm else "x86_64",
        "efas": efas,
        "accelerator": accelerator,
        "accelerators": count if count else "",
    }


def main() -> None:
    rows = {row["name"]: row for row in csv.DictReader(TABLE.read_text("utf-8").splitlines())}
    rows |= {name: row_of(name, described) for name, described in INSTANCE_TYPES.items()}
    with TABLE.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows[name] for name in sorted(rows))

    listed = botocore.session.get_session().get_service_model("ec2").shape_for("InstanceType").metadata["enum"]
    missing = sorted(set(listed) - rows.keys())
    if missing:
        sys.exit(f"botocore lists types that moto has no record of. Add their rows by hand: {', '.join(missing)}.")


if __name__ == "__main__":
    main()
