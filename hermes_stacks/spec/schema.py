"""The JSON Schema of a stack file or preset, for editors."""

from typing import Any

from hermes_stacks.spec.stack import Stack
from hermes_stacks.trees import Tree


def _lenient(node: Any) -> Any:
    """Returns the schema with every key optional and nullable, and without defaults or titles.

    A preset may supply any key, `null` unsets one, and the model's defaults are in its own units.
    """
    if isinstance(node, list):
        return list(map(_lenient, node))
    if not isinstance(node, dict):
        return node
    schema = {
        key: _lenient(value) for key, value in node.items() if key not in ("required", "default", "title")
    }
    for name, field in schema.get("properties", {}).items():
        description = {"description": field.pop("description")} if "description" in field else {}
        options = [option for option in field.get("anyOf", [field]) if option != {"type": "null"}]
        schema["properties"][name] = {"anyOf": [*options, {"type": "null"}], **description}
    return schema


def stack_file_schema() -> Tree:
    stack = _lenient(Stack.model_json_schema())
    config = {
        "type": "object",
        "properties": {f"hermes:{key}": field for key, field in stack["properties"].items()},
        "patternProperties": {"^(?!hermes:).+:": {}},
        "additionalProperties": False,
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "hermes-stacks stack file",
        "type": "object",
        "properties": {"config": config},
        "$defs": stack["$defs"],
    }
