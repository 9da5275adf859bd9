"""What `diff` finds between two manifests, and how `diff`, `show` and the report print it."""

import pytest

from bakery.registry.diff import Change
from bakery.registry.manifest import Manifest
from bakery.registry.manifest_diff import compare
from tests.unit import documents
from tests.unit.fake_registry import version


def with_hello(options=None, sha256="a", role="1"):
    """The keys of a manifest with a user's own component."""
    archive = {"source": "https://example.com/hello.tar.gz", "sha256": sha256 * 64}
    return {
        "components": {"hello": {"version": "1.0"} if options is None else options},
        "lock": {"archives": {"hello": archive}},
        "inputs": {"role hello": role * 64, "component hello": "0" * 64},
    }


def changes(old, new):
    """The lines of each section that has any."""
    diff = compare(Manifest(**documents.manifest(**old)), Manifest(**documents.manifest(version=version(2), **new)))
    return {section: [str(change) for change in found] for section, found in diff.changes.items() if found}


def packages(system=(), conda=None, pip=None):
    listed = [{"name": name, "version": installed, "arch": "amd64"} for name, installed in system]
    return {"packages": {"system": listed, "conda": conda or {}, "pip": pip or {}}}


def complete(python, conda=None, pip=None):
    return {"packages": {"system": [], "conda": conda or {}, "pip": pip or {}, "python": python}}


def test_two_bakes_of_the_same_things_do_not_differ():
    assert changes(with_hello(), with_hello() | {"reason": "forced", "cost": 1.0}) == {}


def test_an_added_component_shows_its_options_download_and_role():
    assert changes({}, with_hello()) == {
        "components": ["+ hello 1.0"],
        "recipe": [
            "+ archive hello https://example.com/hello.tar.gz sha256:aaaaaaaaaaaa",
            "+ components.hello.version 1.0",
            "+ role hello 111111111111",
        ],
    }


def test_upgrade_shows_among_the_recipes_keys():
    upgrading = documents.manifest()["resolved_recipe"] | {"upgrade": "security"}
    assert changes({}, {"resolved_recipe": upgrading}) == {"recipe": ["+ upgrade security"]}


def test_a_removed_component_shows_as_removed():
    assert changes(with_hello(), {})["components"] == ["- hello 1.0"]


def test_a_component_without_options_or_a_download_shows_as_present():
    assert changes({}, {"components": {"motd": {}}}) == {"components": ["+ motd present"]}


def test_a_version_that_is_a_number_is_compared_as_text():
    assert changes(with_hello({"version": 1}), with_hello({"version": 2}))["components"] == ["~ hello 1 -> 2"]


def test_a_changed_option_of_a_component_shows():
    found = changes(with_hello({"loud": False, "to": ["a"]}), with_hello({"loud": True}))
    assert found == {"recipe": ["~ components.hello.loud false -> true", '- components.hello.to ["a"]']}


def test_another_download_under_the_same_version_shows():
    [line] = changes(with_hello(sha256="a"), with_hello(sha256="b"))["recipe"]
    assert line.startswith("~ archive hello ")
    assert line.endswith("sha256:bbbbbbbbbbbb")


def test_a_changed_role_shows():
    assert changes(with_hello(role="1"), with_hello(role="2")) == {"recipe": [f"~ role hello {'1' * 12} -> {'2' * 12}"]}


def test_a_change_in_a_parent_shows_under_the_name_of_the_parent():
    def child_of(number, **keys):
        parent = Manifest(**documents.manifest("base", version(number), **keys))
        return {"parents": [link.plain() for link in parent.lineage()]}

    assert changes(child_of(1, **with_hello(role="1")), child_of(2, **with_hello(role="2"))) == {
        "base": [f"~ parent base {version(1)} -> {version(2)}"],
        "recipe": [f"~ base: role hello {'1' * 12} -> {'2' * 12}"],
    }


def test_a_new_base_and_kernel_show():
    newer = {"base": {"ami_id": "ami-b", "name": "debian-13-new", "owner": "1"}, "kernel": "6.12.1"}
    assert changes({}, newer) == {"base": ["~ image debian-13-amd64 -> debian-13-new"], "kernel": ["+ kernel 6.12.1"]}


def test_a_second_version_of_a_system_package_shows():
    found = changes(packages([("kernel", "6.1")]), packages([("kernel", "6.1"), ("kernel", "6.2")]))
    assert found == {"system": ["~ kernel 6.1 -> 6.1, 6.2"]}


def test_packages_are_named_with_their_environment():
    numpy = {"name": "numpy", "version": "2.1", "build": "py_0", "channel": "conda-forge", "subdir": "linux-64"}
    added = packages(conda={"/opt/conda": [numpy]}, pip={"/opt/conda/envs/a": [{"name": "six", "version": "1.16"}]})
    assert changes(packages(), added) == {"conda": ["+ numpy (conda) 2.1 py_0"], "pip": ["+ six (conda/envs/a) 1.16"]}


def test_an_input_that_differs_alone_is_a_difference():
    found = changes({"inputs": {"targets": "1" * 64}}, {"inputs": {"targets": "2" * 64}})
    assert found == {"recipe": [f"~ targets {'1' * 12} -> {'2' * 12}"]}


def test_a_change_from_an_empty_value_is_no_addition():
    assert str(Change("name", "", "x")) == "~ name  -> x"


@pytest.fixture
def pair(registry):
    """Two images that differ in an option whose text has marks of Markdown and HTML."""
    return [
        registry.add(1, manifest=with_hello({"note": "a|b"}) | complete({})),
        registry.add(2, manifest=with_hello({"note": "<c>"}) | complete({})),
    ]


def test_the_json_has_every_section(registry, pair):
    empty = {section: [] for section in ("base", "kernel", "components", "system", "conda", "pip")}
    recipe = [{"name": "components.hello.note", "from": "a|b", "to": "<c>"}]
    of_the_record = {"commits": {"from": None, "to": None}, "parent_commits": [], "files": [], "notes": []}
    names = {"from": f"web-{version(1)}", "to": f"web-{version(2)}"}
    assert registry.json("diff", *pair) == names | empty | {"recipe": recipe} | of_the_record


def test_the_text_has_only_the_sections_that_differ(registry, pair):
    assert registry.run("diff", *pair).out.splitlines()[1:] == ["Recipe:", "  ~ components.hello.note a|b -> <c>"]


def test_markdown_keeps_the_text_of_users_as_text(registry, pair):
    printed = registry.run("diff", *pair, "--format", "markdown")
    assert "| components.hello.note | a&#124;b | &#60;c&#62; |" in printed.out


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_no_differences_are_said_in_words(registry, pair, form):
    assert registry.run("diff", pair[0], pair[0], "--format", form).out.endswith("No differences.\n")


def test_show_lists_any_component(registry):
    ami_id = registry.add(1, manifest={"components": {"hello": {"version": 1.5}, "motd": {}}})
    assert "components  hello 1.5, motd\n" in registry.run("show", ami_id).out


SIX = {"name": "six", "version": "1.16"}


def test_python_packages_show_wherever_they_are_and_each_once():
    python = {
        "/opt/conda": [SIX, {"name": "idna", "version": "3.7", "conda_package": "idna"}],
        "/opt/s3tool": [SIX | {"version": "1.17"}, SIX | {"folder": "tool/_vendor"}],
        "/srv/app": [SIX | {"version": "1.10"}, SIX],
        "/usr/lib/python3/dist-packages": [SIX | {"system_package": "python3-six"}],
    }
    assert changes(complete({"/opt/s3tool": [SIX]}), complete(python, pip={"/opt/conda": [SIX]})) == {
        "pip": [
            "+ six (/srv/app) 1.10, 1.16",
            "+ six (conda) 1.16",
            "~ six (s3tool) 1.16 -> 1.17",
            "+ six (s3tool, in tool/_vendor) 1.16",
        ]
    }


def test_against_a_partial_inventory_only_what_both_can_have_is_compared(registry):
    zlib = {"name": "zlib", "version": "1.3", "build": "0", "channel": "conda-forge", "subdir": "linux-64"}
    python = {"/opt/conda": [SIX], "/opt/s3tool": [SIX]}
    old = registry.add(1, manifest=packages())
    new = registry.add(2, manifest=complete(python, conda={"/srv/env": [zlib]}, pip={"/opt/conda": [SIX]}))
    for pair in ((old, new), (new, old)):
        diff = registry.json("diff", *pair)
        assert [change["name"] for change in diff["conda"] + diff["pip"]] == ["six (conda)"]
        assert f"The inventory of web-{version(1)} is partial" in registry.run("diff", *pair).out
    assert registry.json("diff", new, new)["notes"] == []


def test_two_partial_inventories_do_not_pass_for_images_with_the_same_packages(registry):
    pair = [registry.add(number, manifest=packages()) for number in (1, 2)]
    assert f"The inventory of web-{version(1)} and web-{version(2)} is partial" in registry.run("diff", *pair).out
