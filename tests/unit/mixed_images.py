"""Images that are in the record as a bake would have left them, though nothing was baked."""

import hashlib
from dataclasses import replace
from types import SimpleNamespace

from bakery.bake import fingerprint, job, mixes, provenance, spec_record
from bakery.core import download, redact
from bakery.recipe.base_image import BaseImage
from bakery.recipe.load import load
from bakery.recipe.lock import pinning
from bakery.recipe.lock.lockfile import ArchivePin, EnvironmentPin, Pins
from bakery.registry import listing
from bakery.registry.record import Record
from tests.scripted import ami
from tests.unit.build_specs import step_of
from tests.unit.fake_registry import HOME, version

DISK = {"RootDeviceName": "/dev/xvda", "OwnerId": "123456789012"}


def _digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def pins_for(recipe, pip=None):
    """Pins that depend on what is asked for, as real ones do. `pip` has the pip pins of some envs."""
    archives = {}
    for name, archive in recipe.archives().items():
        path = download.local_path(archive.url)
        address = redact.text(archive.url.partition("?")[0])
        if not archive.signed:
            sha256 = download.file_sha256(path) if path else _digest(address)
            source = f"file:{path.name}" if path else address
            archives[name] = ArchivePin(source=source, sha256=sha256, query=pinning.digest_of_query(archive.url))
    environments = {}
    for key, wanted in recipe.environments().items():
        name = key.removeprefix("envs/")
        line = f"conda-forge/linux-64/{name}-1.0-0.conda sha256:{_digest(str(wanted.conda))}"
        lines = [f"{pin} --hash=sha256:{_digest(pin)}" for pin in (pip or {}).get(name, ())]
        environments[key] = EnvironmentPin(request="", conda=(line,), pip=tuple(lines))
    return Pins(archives=archives, environments=environments)


class Bakes:
    """Called with a recipe's name, it stores an image of the recipe as it is now."""

    def __init__(self, registry):
        self.registry = registry
        self.record = Record(registry.cloud)
        self.count = 0

    def __call__(self, name="r", sets=(), parent=None, base="ami-0000ba5e", pip=None, edit=None, git=False):
        self.count += 1
        base = parent.image.ami_id if parent else base
        self.registry.amis[HOME].setdefault(base, ami(base, "debian-13", Tags=[], **DISK))
        step = step_of(name, sets, pins_for(load(name, sets), pip), base)
        if edit:
            step = replace(step, spec=edit(step.spec))
        source = BaseImage.of(self.registry.amis[HOME][base])
        state = job.git_state(step.recipe.path) if git else None
        facts = provenance.recipe_facts(step, version(self.count), source, parent and parent.manifest, state).plain()
        keys = {key: value for key, value in facts.items() if key not in ("recipe", "version")}
        ami_id = self.registry.add(self.count, name, manifest=keys, **DISK)
        spec_record.store(self.record, name, version(self.count), step.spec)
        manifest = self.record.manifest(name, version(self.count))
        return SimpleNamespace(image=listing.by_id(self.registry.cloud, ami_id), spec=step.spec, manifest=manifest)

    def mixer(self, good, bad):
        return mixes.between(self.registry.cloud, good.image, bad.image)


def names(mixer):
    return [change.name for change in mixer.changes]


def assert_same(mixed, real):
    """The two BuildSpecs would bake the same image, and give it the same checks."""
    assert fingerprint.inputs(mixed) == fingerprint.inputs(real)
    assert mixed.checks.variables == real.checks.variables
    assert [(each.name, each.recipe_vars, each.built_for) for each in mixed.checks.roles] == [
        (each.name, each.recipe_vars, each.built_for) for each in real.checks.roles
    ]
