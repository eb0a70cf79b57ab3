"""Everything that is shipped renders, and an editor accepts it."""

import re

import jsonschema
import pytest
import yaml

from hermes_stacks.assets import EXAMPLES, PRESETS
from hermes_stacks.errors import InvalidStack
from hermes_stacks.hermes.render import render_config, render_env
from hermes_stacks.hosts.generation import Generation, Prepared
from hermes_stacks.plan.planner import make_plan
from hermes_stacks.plan.stored import StoredPlan
from hermes_stacks.project.scaffold import add_stack, init_project
from hermes_stacks.spec.schema import stack_file_schema
from tests.support.offline import secrets

SCHEMA = jsonschema.Draft202012Validator(stack_file_schema())


@pytest.mark.parametrize("example", sorted(EXAMPLES.iterdir()), ids=lambda path: path.stem)
def test_an_example_renders_once_it_has_the_secrets_that_it_names(tmp_path, example):
    project = init_project(tmp_path)
    path = add_stack(project, "acme", example.stem)
    document = yaml.safe_load(path.read_text())
    if named := re.findall(r"secret set acme (\w+)", path.read_text()):
        document["config"]["hermes:secrets"] = secrets(*named)
    SCHEMA.validate(document)
    path.write_text(yaml.safe_dump(document))
    plan = make_plan(project.load("acme").context)
    stored = StoredPlan.of(plan, project.load("acme").values)
    record = Generation(number=1, plan=stored, prepared=Prepared()).model_dump(mode="json")
    assert Generation.read(record, "policy").plan == stored  # so each role declares what it is given
    if plan.stack.dedicated:
        assert plan.workspace.startswith("/var/lib/hermes-stacks/acme") or plan.stack.is_cloud
    assert yaml.safe_load(render_config("acme", plan.config))["terminal"]["backend"] == plan.stack.backend
    assert f'TERMINAL_ENV="{plan.stack.backend}"' in render_env("acme", plan.env)


@pytest.mark.parametrize("preset", sorted(PRESETS.iterdir()), ids=lambda path: path.stem)
def test_a_preset_is_used_by_an_example(preset):
    SCHEMA.validate(yaml.safe_load(preset.read_text()))
    assert any(f"extends: [{preset.stem}]" in example.read_text() for example in EXAMPLES.iterdir())


@pytest.mark.parametrize(
    "config", [{"hermes:backend": "dokcer"}, {"hermes:netwrk": "none"}, {"hermes:limits": {"ram": "1g"}}]
)
def test_the_schema_refuses_what_the_model_does(load, config):
    assert not SCHEMA.is_valid({"config": config})
    with pytest.raises(InvalidStack):
        load(yaml.safe_dump({"config": {"hermes:backend": "docker"} | config}))
