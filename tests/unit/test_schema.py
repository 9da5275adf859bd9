import jsonschema
import pytest
from ruamel.yaml import YAML

from bakery.core import assets


def test_the_schema_takes_every_shipped_file_and_refuses_a_misspelt_key(project):
    project.run("init")
    schema = project.json("schema")
    for path in (*assets.RECIPES.rglob("*.yaml"), project.dir / "recipes/my-image.yaml"):
        jsonschema.validate(YAML(typ="safe").load(path), schema)
    for wrong in ({"componets": {}}, {"os": "centos"}, {"builder": {"spot": "maybe"}}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(wrong, schema)
