"""Each script reaches a host as one file, with the modules that it imports written into it."""

import ast
from collections import Counter

import pytest

from hermes_stacks import assets


def defined_by(statement):
    targets = getattr(statement, "targets", [getattr(statement, "target", None)])
    names = [
        node.id for target in filter(None, targets) for node in ast.walk(target) if isinstance(node, ast.Name)
    ]
    return [statement.name] if hasattr(statement, "name") else names


@pytest.mark.parametrize("name", sorted(path.stem for path in (assets.ON_HOST / "scripts").glob("[a-z]*.py")))
def test_no_module_replaces_a_name_of_another(name):
    statements = ast.parse(assets.script(name), feature_version=(3, 9)).body
    counts = Counter(each for statement in statements for each in defined_by(statement))
    assert [each for each, count in counts.items() if count > 1] == []


@pytest.mark.parametrize("name", ["driver", "query"])
def test_a_script_in_an_argument_leaves_room_for_the_rest_of_its_command(name):
    assert len(assets.script_argument(name)) < 100_000
