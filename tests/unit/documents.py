"""Stored documents with the keys that the first release wrote. Keyword arguments replace keys."""

ARN = "arn:aws:sts::123456789012:assumed-role/baker/ci"
SHA256 = "ab" * 32


def manifest(recipe="web", version="20260101.1", components=None, **changes):
    components = components or {}
    resolved = {
        "os": "debian13",
        "arch": "x86_64",
        "base": {},
        "targets": ["p4d.24xlarge"],
        "builder": {"spot": False, "disk_gib": 20, "instance_type": "c6i.4xlarge"},
        "components": components,
        "files": {},
        "roles": [],
        "vars": {},
        "tags": {},
        "waive": [],
    }
    client = {"bakery": "0.1.0", "ansible": "2.19.15", "boto3": "1.45.8", "packer": "1.9.5", "python": "3.11.7"}
    return {
        "recipe": recipe,
        "version": version,
        "name": f"{recipe}-{version}",
        "fingerprint": "f" * 64,
        "ssh_user": "admin",
        "os": "debian13",
        "arch": "x86_64",
        "reason": "it has no image yet",
        "components": components,
        "left_out": [],
        "resolved_recipe": resolved,
        "lock": {},
        "base": {"ami_id": "ami-0000000a", "name": "debian-13-amd64", "owner": "136693071363"},
        "parents": [],
        "git": None,
        "inputs": {"base image": "1" * 64},
        "region": "us-east-1",
        "local": False,
        "created": "2026-01-01T00:00:00Z",
        "created_by": ARN,
        "client": client | {"platform": "Linux x86_64", "ci": {}},
        "kernel": None,
        "packages": {"system": [{"name": "apt", "version": "3.0.4", "arch": "amd64"}], "conda": {}, "pip": {}},
        "builder": {"cpus": 2, "memory_gib": 4, "kernel": "6.12", "glibc": "2.41", "gcc": None, "python": "3.13.5"},
        "observed": {},
        "checks": [{"role": "cleanup", "name": "no keys are left", "status": "passed", "detail": "", "seconds": 0.1}],
        "timings": {"packer": 60.0, "boot_test": 20.0, "total": 85.0, "roles": {"prepare": 10.0, "cleanup": 5.0}},
        "cost": None,
        "ami_id": "ami-00000001",
    } | changes
