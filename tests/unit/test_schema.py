"""The JSON Schema of recipes, as an editor would use it."""

import jsonschema
import pytest
from ruamel.yaml import YAML

from bakery.core import assets
from bakery.recipe.schema import json_schema
from tests.in_process import run
from tests.own_component import ARGUMENT_SPECS, CATALOG, write_hello


def accepts(schema, recipe):
    return jsonschema.Draft202012Validator(schema).is_valid(recipe)


def test_the_schema_is_a_valid_one(project):
    write_hello(project)
    jsonschema.Draft202012Validator.check_schema(json_schema())


def test_the_schema_takes_every_shipped_file_and_the_starter(project):
    run("init")
    schema = json_schema()
    paths = [*assets.RECIPES.rglob("*.yaml"), project.dir / "recipes/my-image.yaml"]
    assert [path for path in paths if not accepts(schema, YAML(typ="safe").load(path))] == []


@pytest.mark.parametrize(
    "wrong",
    [
        {"componets": {}},
        {"os": "centos"},
        {"upgrade": "some"},
        {"builder": {"spot": "maybe"}},
        {"components": {"helo": {}}},
        {"components": {"hello": {"verison": 1}}},
        {"components": {"cuda": {"source": "pypi"}}},
    ],
)
def test_the_schema_refuses_a_wrong_key_or_value(project, wrong):
    write_hello(project)
    assert not accepts(json_schema(), wrong)


def test_the_schema_takes_the_options_of_an_own_component(project):
    write_hello(project, "my-tool", specs=ARGUMENT_SPECS + "      hello_format: {choices: [1.0, zip]}")
    options = {"version": 1.0, "format": 1.0, "url": "file:///x", "sha256": None}
    assert accepts(json_schema(), {"before": ["./proxy"], "components": {"my-tool": options}})


def test_the_schema_offers_an_own_instance_type(project):
    project.write("catalog.yaml", CATALOG)
    assert "p9.48xlarge" in json_schema()["properties"]["targets"]["anyOf"][0]["items"]["examples"]


def test_a_broken_component_is_left_out_with_a_warning(project, caplog):
    write_hello(project, component="scope: kernel")
    assert "Hello" not in json_schema()["$defs"]
    assert "components/hello/meta/component.yml:1" in caplog.text
