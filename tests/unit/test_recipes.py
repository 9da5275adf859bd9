"""Loading a recipe: merging, --set, parents, and what is refused."""

import pytest

from bakery.core.errors import BadInput
from bakery.recipe.load import load


def refusal(name="r", sets=()):
    with pytest.raises(BadInput) as caught:
        load(name, sets)
    return str(caught.value)


def test_only_os_is_required(project):
    project.recipe("r", "os: ubuntu2404")
    recipe = load("r")
    assert recipe.system.ssh_user == "ubuntu"
    assert recipe.target.arch == "x86_64"
    assert recipe.disk_gib == 60


def test_extends_merges_maps_replaces_lists_and_removes_nulls(project):
    project.write(
        "recipes/common/f.yaml",
        "os: debian13\ntags: {a: '1', b: '2'}\ncomponents: {devtools: {packages: [x, y]}, conda: {}}",
    )
    project.recipe("r", "extends: common/f\ntags: {b: 3}\ncomponents: {devtools: {packages: [z]}, conda: null}")
    recipe = load("r")
    assert recipe.written.tags == {"a": "1", "b": "3"}
    assert recipe.resolved()["components"] == {"devtools": {"packages": ["z"]}}


def test_a_bare_component_key_asks_for_it(project):
    project.recipe("r", "os: debian13\ncomponents:\n  devtools:\n")
    assert list(load("r").to_install()) == ["devtools"]


def test_components_install_in_bakerys_order(project):
    project.recipe("r", "os: debian13\ncomponents: {nccl: {version: 2.29.3}, cuda: {version: 13.0}, devtools: {}}")
    assert list(load("r").to_install()) == ["devtools", "cuda", "nccl"]


def test_unquoted_text_keeps_its_spelling(project):
    project.recipe(
        "r",
        """
        os: debian13
        base: {name: x*, owner: 099720109477}
        components: {cuda: {version: 12.10}}
        vars: {mode: 0644, count: 3, ratio: 0.5, country: no, day: 2026-12-25}
        """,
    )
    recipe = load("r")
    assert recipe.components.cuda.version == "12.10"
    assert recipe.written.base.owner == "099720109477"
    assert recipe.written.vars == {"mode": "0644", "count": 3, "ratio": 0.5, "country": "no", "day": "2026-12-25"}


def test_paths_are_relative_to_the_file_that_wrote_them(project):
    data = project.write("recipes/common/data.txt", "x")
    project.write("recipes/common/f.yaml", "os: debian13\nfiles: {./data.txt: /opt/data}")
    project.recipe("r", "extends: common/f")
    assert load("r").written.files == {data: "/opt/data"}


def test_before_is_merged_and_anchored_as_roles_are(project):
    tasks = project.write("recipes/common/proxy/tasks/main.yml", "[]")
    project.write("recipes/common/f.yaml", "os: debian13\nbefore: [./proxy]")
    project.recipe("r", "extends: common/f")
    assert load("r").written.before == (tasks.parents[1],)
    assert load("r").resolved()["before"] == ["proxy"]
    assert load("r", ["before=[]"]).written.before == ()


def test_a_role_of_before_and_one_of_roles_cannot_share_a_name(project):
    project.write("recipes/proxy/tasks/main.yml", "[]")
    project.recipe("r", "os: debian13\nbefore: [./proxy]\nroles: [./proxy]")
    assert "r.yaml:3: two roles are named proxy" in refusal()


def test_every_source_is_listed_where_several_share_a_destination(project):
    for path in ("a", "b", "c", "d/x", "e/y"):
        project.write(f"recipes/{path}", "")
    project.recipe("r", "os: debian13\nfiles: {a: /opt/bin/, b: /opt/bin/, c: /opt/c/, d: /opt/lib, e: /opt/lib}")
    assert load("r").resolved()["files"] == {"/opt/bin/a": "a", "/opt/bin/b": "b", "/opt/c/": "c", "/opt/lib": "d, e"}


def test_set_overrides_the_named_recipe_alone(project):
    project.recipe("r", "base: {recipe: efa-debian13-base}")
    recipe = load("r", ["tags.team:lead=1.20", "targets=[p5.48xlarge]"])
    assert recipe.written.tags == {"team:lead": "1.20"}
    assert recipe.target.names == ("p5.48xlarge",)
    assert recipe.parent.written.tags == {}


def test_set_overrides_a_named_parent(project):
    project.recipe("r", "base: {recipe: efa-debian13-base}")
    recipe = load("r", ["efa-debian13-base:builder.disk_gib=90"])
    assert recipe.parent.disk_gib == 90
    assert recipe.disk_gib == 90


def test_another_kind_of_base_replaces_the_inherited_one(project):
    project.recipe("r", "os: debian13\nbase: {name: x*, owner: self}")
    assert load("r", ["base.ami=ami-0123456789abcdef0"]).written.base.name is None
    assert load("r", ["base.name=y*"]).written.base.owner == "self"


def test_a_project_recipe_can_extend_the_shipped_one_it_hides(project):
    project.recipe("efa-debian13-base", "extends: efa-debian13-base\ntags: {mine: yes}")
    recipe = load("efa-debian13-base")
    assert recipe.written.tags == {"mine": "yes"}
    assert recipe.components.cuda


def test_a_child_installs_only_what_it_adds(project):
    project.recipe("p", "os: debian13\ncomponents: {devtools: {packages: [a]}, conda: {}, nccl: {version: 2.27.3}}")
    project.recipe(
        "r",
        """
        base: {recipe: p}
        components: {devtools: {packages: [a, b]}, conda: {envs: {e: {}}}, nccl: {version: 2.29.3}}
        """,
    )
    recipe = load("r")
    assert recipe.own.present()["devtools"].option("packages") == ("b",)
    assert recipe.components.present()["devtools"].option("packages") == ("a", "b")
    assert set(recipe.environments()) == {"micromamba", "envs/e", "nccl"}
    assert recipe.components.nccl.version == "2.29.3"


@pytest.mark.parametrize("envs", ["{e: {pip: [x]}}", "{alias: {}}", "{f: {aliases: [e]}}"])
def test_a_child_may_not_change_an_env_or_take_one_of_its_names(project, envs):
    project.recipe("p", "os: debian13\ncomponents: {conda: {envs: {e: {aliases: [alias]}}}}")
    project.recipe("r", f"base: {{recipe: p}}\ncomponents: {{conda: {{envs: {envs}}}}}")
    assert "this changes conda" in refusal()


def test_changing_a_parents_component_names_the_parent(project):
    project.recipe("r", "base: {recipe: efa-debian13-base}\ncomponents: {cuda: {version: '12.8'}}")
    assert "--set efa-debian13-base:components.cuda" in refusal()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("os: debian13\ncomponets: {}", ["r.yaml:2", "Did you mean 'components'?"]),
        ("os: debian13\nbuilder:\n  Spot: true", ["r.yaml:3", "Did you mean 'spot'?"]),
        ("os: debian31", ["r.yaml:1", "debian13"]),
        ("os: debian13\nos: amzn2", ["r.yaml:2", "also at recipes/r.yaml:1"]),
        ("os: debian13\nbuilder:\n\tspot: true", ["r.yaml:3", "tabs"]),
        ("os: debian13\nbase: {name: x}", ["r.yaml:2", "owner"]),
        ("os: debian13\nroles: [./nowhere]", ["r.yaml:2", "not a role"]),
        ("os: debian13\nbefore: [./nowhere]", ["r.yaml:2", "not a role"]),
        ("os: debian13\ngate: {suite: ncl}", ["r.yaml:2", "Did you mean 'nccl'?"]),
        ("os: debian13\ncomponents: [cuda]", ["r.yaml:2", "expected a map"]),
        ("os: debian13\ncomponents: {gdrcopy: {version: latest}}", ["r.yaml:2", "not a version"]),
        ("os: debian31\ncomponents:\n  cuda: {}\n  nccl: {}", ["r.yaml:1", "r.yaml:3", "r.yaml:4"]),
        ("os: debian13\nfiles: {./nothing: /opt/x}", ["r.yaml:2", "does not exist"]),
        ("os: debian13\nfiles: {./r.yaml: /tmp/x}", ["r.yaml:2", "not kept"]),
        ("os: debian13\ntags: {'bakery:state': ready}", ["r.yaml:2", "bakery:"]),
        ("os: debian13\ncomponents: {devtools: {packages: ['a; reboot']}}", ["r.yaml:2", "package name"]),
        ("os: amzn2\nbase: {recipe: efa-debian13-base}", ["r.yaml:1", "efa-debian13-base is debian13"]),
        ("extends: r", ["cycle: r -> r"]),
        ("base: {recipe: r}", ["cycle: r -> r"]),
        ("tags: {}", ["no `os`"]),
        ("schema: 2\nos: debian13", ["r.yaml:1", "schema"]),
        ("os: !!python/object/apply:os.getcwd []", ["not supported"]),
        ("", ["empty"]),
    ],
)
def test_a_bad_recipe_is_refused_with_its_place_and_cause(project, text, words):
    project.recipe("r", text)
    message = refusal()
    assert [word for word in words if word not in message] == [], message


@pytest.mark.parametrize(
    ("text", "words"),
    [("builder.spto=true", "--set builder.spto"), ("builder", "KEY=VALUE"), ("other:os=amzn2", "not a named recipe")],
)
def test_a_bad_set_is_named(project, text, words):
    project.recipe("r")
    assert words in refusal(sets=[text])
