"""Images for the tests of scans, as a bake records them."""

from tests.unit import documents
from tests.unit.fake_registry import version

GATE = {"suite": "iperf3", "instance_type": "c5n.9xlarge"}


def system_package(name, installed, source=None, **more):
    source_keys = {"source": source or name, "source_version": installed}
    return {"name": name, "version": installed, "arch": "amd64", **source_keys, **more}


def packages(*system, libc="2.41-12", python=None, conda=None):
    """glibc and these. `python` maps a place to the versions of its packages."""
    places = {
        place: [{"name": name, "version": installed} for name, installed in found.items()]
        for place, found in (python or {}).items()
    }
    listed = [system_package("libc6", libc, "glibc"), *system]
    return {"system": listed, "conda": conda or {}, "pip": {}, "python": places}


def pass_gate(registry, number):
    """A verdict that stands is reused, so no node is launched."""
    registry.store(f"images/web/{version(number)}/verdicts.json", {"verdicts": [documents.verdict(gate=GATE)]})
