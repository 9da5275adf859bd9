"""What the manifest keeps of `galaxy`, and what `diff`, the gate and the nightly run make of it."""

import pytest

from bakery.bake import provenance
from bakery.recipe.lock import lockfile
from bakery.registry import manifest_diff
from bakery.registry.manifest import Manifest
from bakery.release import nightly
from bakery.release.recipe_night import RecipeNight
from tests.unit.fake_registry import version
from tests.unit.own_roles import META, app
from tests.unit.test_galaxy import RECIPE, fresh_machine, hub, local_role, lock, step, wants
from tests.unit.test_qualify import GATE, nodes

__all__ = ["app", "hub", "nodes"]


@pytest.fixture(autouse=True)
def locked(app, hub, nodes):
    app.write(META, "dependencies: [acme.vault_token]")
    app.recipe("r", RECIPE + f"gate: {GATE}\nroles: [clock, ./roles/app]")
    wants(app, roles=[local_role(app, "clock"), local_role(app, "acme.vault_token")])
    lock()


def bake(registry, number=3):
    planned = step()
    facts = provenance.recipe_facts(planned, version(number), planned.base, None, None).plain()
    del facts["recipe"], facts["version"]
    registry.run("promote", registry.add(number, recipe="r", manifest=facts), "latest")
    return Manifest.model_validate(registry.stored(f"images/r/{version(number)}/manifest.json"))


def test_the_manifest_has_the_pins_and_diff_names_the_one_that_moved(app, registry):
    old = bake(registry)
    assert old.lock.plain()["galaxy"] == lockfile.read(lockfile.FILE)["r"].plain()["galaxy"]
    pins = old.lock.galaxy
    released = pins.roles["clock"].model_copy(update={"version": "2.0", "commit": "ab" * 20})
    moved = pins.model_copy(update={"roles": pins.roles | {"clock": released}})
    new = old.model_copy(update={"lock": old.lock.model_copy(update={"galaxy": moved})})
    digest = f"sha256:{released.sha256[:12]}"
    assert f"~ galaxy role clock {digest} -> 2.0 abababababab {digest}" in manifest_diff.compare(old, new).text()


def test_the_gate_knows_this_checkouts_image_without_a_cache(app, registry):
    bake(registry)
    fresh_machine(app)
    assert registry.json("qualify", "r", "--promote")["promoted"]
    assert not (app.home / "cache/galaxy").exists()


@pytest.mark.parametrize("part", ["galaxy", "role clock", "order of your roles"])
def test_the_gate_refuses_the_image_of_another_text(app, registry, part):
    bake(registry)
    if part == "galaxy":
        wants(app, roles=["acme.vault_token", {"name": "clock", "src": "acme.clock"}])
    elif part == "role clock":
        local_role(app, "clock", "two")
        lock()
    else:
        app.recipe("r", RECIPE + f"gate: {GATE}\nroles: [./roles/app, clock]")
    assert f"These differ: {part}." in registry.run("qualify", "r", "--promote", code=2).err


def test_the_nightly_run_warns_of_what_the_lock_did_not_pin():
    lockfile.FILE.unlink()
    night = RecipeNight("r")
    with nightly._noticing_new_pins(night):
        lock()
    assert "did not pin role acme.vault_token, role clock." in night.warnings[0]
