"""`qualify RECIPE --promote` takes only an image that was baked from this checkout's text of the recipe."""

import pytest

from bakery.bake import earlier_inputs, plan, provenance
from bakery.core import frozen
from bakery.recipe.base_image import BaseImage
from bakery.recipe.load import load
from bakery.recipe.lock.lockfile import ArchivePin, Pins
from bakery.registry.manifest import Manifest
from tests.unit.build_specs import step_of
from tests.unit.fake_registry import version
from tests.unit.test_qualify import GATE, nodes

__all__ = ["nodes"]

MAIN = f"os: debian13\ngate: {GATE}\nvars: {{greeting: hello}}\nfiles: {{files/motd: /etc/motd}}\n"


@pytest.fixture(autouse=True)
def main_branch(project, nodes):
    project.write("recipes/files/motd", "Welcome")
    project.recipe("web", MAIN, shell="echo main")


def bake(registry, name="web", parent=None, pins=None, by_the_first_release=False, local=False):
    """Register an image of the recipe as it is now, with the manifest that a bake writes, and make it `latest`."""
    base = BaseImage(parent.ami_id if parent else "ami-0ba5e000", "base", "self", "/dev/xvda", 8)
    step = plan.draft(plan.PinnedRecipe(load(name).for_cloud(local), pins or Pins(), base), None, frozen.Reader())
    facts = provenance.recipe_facts(step, version(3), step.base, parent, None).plain() | {"local": local}
    if by_the_first_release:
        facts["inputs"] = earlier_inputs.of(step.recipe, step.spec)
    del facts["recipe"], facts["version"]
    registry.run("promote", registry.add(3, recipe=name, manifest=facts), "latest")
    return Manifest.model_validate(registry.stored(f"images/{name}/{version(3)}/manifest.json"))


def refusal(registry, spelling="web"):
    return registry.run("qualify", spelling, "--promote", code=2).err


@pytest.mark.parametrize("by_the_first_release", [False, True])
def test_the_image_of_this_checkout_is_promoted(registry, by_the_first_release):
    bake(registry, by_the_first_release=by_the_first_release)
    assert registry.json("qualify", "web", "--promote")["promoted"]


@pytest.mark.parametrize("by_the_first_release", [False, True])
@pytest.mark.parametrize(
    ("branch", "script", "part"),
    [
        (MAIN.replace("hello", "goodbye"), "echo main", "vars"),
        (MAIN, "echo branch", "your role web"),
        (MAIN.replace("/etc/motd", "/etc/issue"), "echo main", "file /etc/issue"),
        (MAIN + "targets: [c5n.9xlarge]", "echo main", "targets"),
        (MAIN + "builder: {disk_gib: 99}", "echo main", "disk"),
        (MAIN + "upgrade: security", "echo main", "upgrade"),
        (MAIN + "base: {ami: ami-0123456789abcdef0}", "echo main", "base"),
    ],
    ids=["vars", "a role", "a file", "targets", "the disk", "upgrade", "the base"],
)
def test_the_image_of_another_branch_is_refused_before_any_launch(
    project, registry, nodes, branch, script, part, by_the_first_release
):
    project.recipe("web", branch, shell=script)
    bake(registry, by_the_first_release=by_the_first_release)
    project.recipe("web", MAIN, shell="echo main")
    assert part in refusal(registry).partition("These differ:")[2].splitlines()[0]
    assert nodes.launches == 0


@pytest.fixture
def branch_is_latest(project, registry):
    project.recipe("web", MAIN, shell="echo branch")
    bake(registry)
    project.recipe("web", MAIN, shell="echo main")


@pytest.mark.parametrize("spelling", [f"web:{version(3)}", f"web-{version(3)}", "ami-00000003"])
def test_an_image_whose_version_is_named_is_promoted(registry, branch_is_latest, spelling):
    assert registry.json("qualify", spelling, "--promote")["promoted"]


def test_a_channel_names_no_version(registry, branch_is_latest):
    assert f"bakery qualify web:{version(3)} --promote" in refusal(registry, "web:latest")


def test_qualify_and_promote_on_their_own_only_warn(registry, branch_is_latest, caplog):
    registry.run("qualify", "web")
    registry.run("promote", "web", "stable")
    assert caplog.text.count("was baked from another text") == 2


def test_a_comment_a_tag_or_another_gate_is_no_other_text(project, registry):
    bake(registry)
    project.recipe("web", f"# A comment\n{MAIN.replace('26', '30')}tags: {{team: ml}}", shell="echo main")
    assert registry.json("qualify", "web", "--promote")["promoted"]


def test_a_child_of_another_text_of_its_parent_is_refused(project, registry):
    project.recipe("child", f"base: {{recipe: web}}\ngate: {GATE}")
    bake(registry, "child", parent=bake(registry))
    assert registry.json("qualify", "child", "--promote")["promoted"]
    project.write("recipes/files/motd", "Go away")
    assert "file /etc/motd of web" in refusal(registry, "child")


@pytest.mark.parametrize("local", [False, True])
@pytest.mark.parametrize("by_the_first_release", [False, True])
def test_a_value_that_looks_like_a_secret_is_compared_like_any_other(project, registry, by_the_first_release, local):
    def write(of_the_parent, of_the_child):
        efa = "components: {efa: {version: 1.50.0}}"
        project.recipe("web", f"os: debian13\n{efa}\nvars: {{db_password: {of_the_parent}}}")
        project.recipe("child", f"base: {{recipe: web}}\ngate: {GATE}\nvars: {{api_token: {of_the_child}}}")

    write("madeup-pw-1", "madeup-token-1")
    archive = load("web").archives()["efa"]
    pins = Pins(archives={"efa": ArchivePin(source=archive.url, sha256=archive.sha256)})
    how = {"by_the_first_release": by_the_first_release, "local": local}
    bake(registry, "child", parent=bake(registry, pins=pins, **how), **how)
    assert registry.json("qualify", "child", "--promote")["promoted"]
    write("madeup-pw-2", "madeup-token-2")
    assert "These differ: vars of web, vars." in refusal(registry, "child")


def test_a_pinned_download_counts_by_its_checksum(project, registry):
    def text(sha256):
        return f"os: debian13\ngate: {GATE}\ncomponents: {{efa: {{version: 1.50.0, sha256: '{sha256}'}}}}"

    project.recipe("web", text("a" * 64))
    source = step_of("web").recipe.archives()["efa"].url
    bake(registry, pins=Pins(archives={"efa": ArchivePin(source=source, sha256="a" * 64)}))
    assert registry.json("qualify", "web", "--promote")["promoted"]
    project.recipe("web", text("b" * 64))
    assert "efa" in refusal(registry)


def test_a_folder_without_the_recipe_says_that_it_cannot_tell(project, registry, caplog):
    bake(registry)
    (project.dir / "recipes/web.yaml").unlink()
    registry.run("qualify", "web", "--promote")
    assert "nothing shows which text" in caplog.text
