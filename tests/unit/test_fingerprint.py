import shutil

import pytest

from bakery.bake import fingerprint
from bakery.recipe.load import load
from bakery.recipe.lock.lockfile import EnvironmentPin, Pins

RECIPE = "os: debian13\ncomponents: {devtools: {}}\nfiles: {./data: /opt/data}\nvars: {a: 1, b: 2}"
NO_PINS = Pins()


def of(name="r", sets=(), pins=NO_PINS, base="ami-1", key=None):
    return fingerprint.of(fingerprint.inputs(load(name, sets), pins, base, key))


@pytest.fixture(autouse=True)
def recipe(project):
    project.write("recipes/data/one.txt", "one")
    project.recipe("r", RECIPE, shell="true")


@pytest.mark.parametrize(
    "change",
    ["builder.instance_type=m7i.large", "builder.spot=true", "builder.tmpfs_gib=8", "tags.a=b", "description=x"],
)
def test_it_ignores_what_does_not_shape_the_image(change):
    assert of(sets=[change]) == of()


@pytest.mark.parametrize(
    "change",
    [
        "builder.disk_gib=61",
        "builder.disk_type=io2",
        "vars.a=2",
        "arch=arm64",
        "os=debian12",
        "targets=[p5.48xlarge]",
        "components.devtools.packages=[jq]",
        "components.devtools=null",
    ],
)
def test_it_follows_the_recipe(change):
    assert of(sets=[change]) != of()


def test_it_follows_base_key_and_pins():
    pin = EnvironmentPin(request="", conda=(f"conda-forge/noarch/a-1-0.conda sha256:{'0' * 64}",))
    assert len({of(), of(base="ami-2"), of(key="alias/k"), of(pins=Pins(environments={"conda": pin}))}) == 4


def test_it_ignores_comments_key_order_umask_and_the_projects_place(project, tmp_path):
    before = of()
    project.recipe("r", "# words\n" + "\n".join(RECIPE.replace("a: 1, b: 2", "b: 2, a: 1").split("\n")[::-1]), "true")
    (project.dir / "recipes/data/one.txt").chmod(0o664)
    moved = shutil.copytree(project.dir, tmp_path / "else where")
    assert of(str(moved / "recipes/r.yaml")) == before


def test_it_follows_the_bytes_modes_and_names_of_files_and_roles(project):
    seen = [of()]
    for path in (project.dir / "recipes/data/one.txt", project.dir / "recipes/roles/r/tasks/main.yml"):
        path.write_text(path.read_text() + "\n")
        seen.append(of())
        path.chmod(0o755)
        seen.append(of())
        path.rename(path.with_name("other"))
        seen.append(of())
    assert len(set(seen)) == 7
