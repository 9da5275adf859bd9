"""The JSON Schema of a recipe file, for editors."""

from typing import Any

from bakery.catalog.systems import SYSTEMS
from bakery.core.files import Json
from bakery.recipe.model import RecipeFile
from bakery.recipe.rules import RULES


def _as_written(node: Any) -> Any:
    """One file is only a part of a recipe: any key may be missing or null, and text may look like a number."""
    if isinstance(node, list):
        return list(map(_as_written, node))
    if not isinstance(node, dict):
        return node
    loose = {key: _as_written(value) for key, value in node.items() if key not in ("required", "default", "format")}
    if loose.get("type") == "string" and "enum" not in loose:
        loose["type"] = ["string", "number", "boolean"]
    if isinstance(loose.get("additionalProperties"), dict):
        loose["additionalProperties"] = {"anyOf": [loose["additionalProperties"], {"type": "null"}]}
    for name, value in loose.get("properties", {}).items():
        loose["properties"][name] = {"description": value.pop("description", ""), "anyOf": [value, {"type": "null"}]}
    return loose


def json_schema() -> Json:
    schema = RecipeFile.model_json_schema()
    schema["properties"]["os"] = {"enum": list(SYSTEMS), "description": "The operating system."}
    schema["properties"]["waive"]["items"] = {"enum": [rule.name for rule in RULES]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **_as_written(schema), "title": "bakery recipe"}
