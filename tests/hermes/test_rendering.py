"""Whatever is accepted reaches Hermes unchanged, by Hermes's own parsers."""

import json
import os
import random
import subprocess
from pathlib import Path

import pytest
import yaml
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from hermes_stacks.errors import InvalidStack
from hermes_stacks.hermes.compare import config_drift, env_drift, parse_env
from hermes_stacks.hermes.env_values import secret_problems, why_unwritable
from hermes_stacks.hermes.render import render_config, render_env
from hermes_stacks.plan.planner import make_plan
from hermes_stacks.project.loading import context_of

HERMES_PYTHON = Path(__file__).parents[2] / ".tools/provider-sdks/bin/python"
PIECES = [
    *"\"'\\$#%=:{}() `*&!é\n",
    "{{ 7*7 }}",
    "$(id)",
    "${X}",
    "off",
    "y",
    "0123",
    "~",
    "null",
    "a",
    "_KEY=",
    "OPENAI_API",
]
texts = st.lists(st.sampled_from(PIECES) | st.characters(), max_size=8).map("".join)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


@seeded
@given(texts)
def test_text_stays_text_in_both_files(text):
    values = {"backend": "local", "env": {"VALUE": text}, "settings": {"mine": {text: [text]}}}
    try:
        plan = make_plan(context_of("acme", values, Path()))
    except InvalidStack:
        assume(False)
    config, env = render_config("acme", plan.config), render_env("acme", plan.env)
    assert yaml.safe_load(config)["mine"] == {text: [text]}
    assert parse_env(env)["VALUE"] == text
    assert config_drift(config, plan.config) == env_drift(env, plan.env, {}, dedicated=True) == {}


@pytest.mark.parametrize("value", ["a${X}", "a\nb", "ends\\", "", "xOPENAI_API_KEY=y", "dummy", "clé"])
def test_a_secret_that_hermes_would_mangle_is_refused_unseen(value):
    (problem,) = secret_problems({"MY_API_KEY": value})
    assert problem.key == "secrets.MY_API_KEY"
    assert not value or value not in str(problem)


@pytest.mark.slow
def test_hermes_itself_reads_every_accepted_value_unchanged(tmp_path):
    generator = random.Random(1)
    candidates = [
        "p #q",
        'x"y',
        "a\\b",
        "$5",
        *("".join(generator.choices(PIECES, k=generator.randint(1, 7))) for _ in range(1500)),
    ]
    values = {f"V{index}": text for index, text in enumerate(candidates) if not why_unwritable("V", text)}
    assert len(values) > 800
    assert list(values.values())[:4] == candidates[:4]
    (tmp_path / ".env").write_text(written := render_env("acme", values))
    (tmp_path / "config.yaml").write_text(
        render_config("acme", {"terminal": {"backend": "docker"}, "mine": values})
    )
    program = (
        "import json, os; from hermes_cli import config, env_loader; env_loader.load_hermes_dotenv();"
        "print(json.dumps([dict(os.environ), config.load_env(), config.load_config()['mine']]))"
    )
    output = subprocess.check_output(
        [HERMES_PYTHON, "-c", program], env=os.environ | {"HERMES_HOME": str(tmp_path)}
    )
    for reading in json.loads(output):
        assert {name: reading.get(name) for name in values} == values
    assert (tmp_path / ".env").read_text() == written


def test_a_key_that_overrides_the_stack_is_drift_and_hermes_own_is_not():
    wanted = {"plugins": {"enabled": ["bubblewrap"]}}
    found = {
        "plugins": {"enabled": ["bubblewrap"], "disabled": ["bubblewrap"]},
        "TERMINAL_ENV": "local",
        "onboarding": 1,
    }
    assert set(config_drift(yaml.dump(found), wanted)) == {
        "config.yaml plugins.disabled",
        "config.yaml TERMINAL_ENV",
    }
