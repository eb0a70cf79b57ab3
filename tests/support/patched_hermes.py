"""Runs try_patches.py under a real Hermes, with a stack's patches and a temporary home."""

import json
import shlex
from base64 import b64encode
from pathlib import Path

from hermes_stacks import assets
from hermes_stacks.plan.planner import make_plan

_PLUGIN = """
def register(context):
    schema = {"description": "d", "parameters": {"type": "object", "properties": {}}}
    context.register_tool("note", "notes", schema, lambda *_, **__: "noted")
"""
_RUN = """
import sys; sys.path.insert(0, "agent.pyz")
from hermes_stacks.host_agent.in_hermes.startup import patch_hermes
patch_hermes()
import unittest; unittest.main("trials")
"""
_SIDECAR = '#!/bin/sh\necho "$HERMES_STACKS_VARIABLES $*" >> "${0%/*}/sidecar.log"; shift; exec "$@"\n'


def trial_script(load, python, version):
    """For bash's standard input. It fails if a trial does."""
    settings = {"plugins": {"enabled": ["notes"]}, "agent": {"max_turns": 2}}
    values = {"schema": 2, "backend": "docker", "host": "a", "agent": {"own_jobs": {"most": 3}}}
    install = {"existing": "/usr/bin/hermes", "version": version}
    plan = make_plan(load(values | {"install": install, "settings": settings}))
    policy = plan.policy_files["enter.json"]["data"]["mends"] | {"home": "@HOME", "sidecar": "@HOME/sidecar"}
    config = {key: plan.config[key] for key in ("plugins", "security", "model_catalog")}
    files = {
        "enter.json": json.dumps({"mends": policy}),
        "config.yaml": json.dumps(config | {"model": {"context_length": 200_000}}),
        "sidecar": _SIDECAR,
        "scripts/say.sh": "echo said",
        "plugins/notes/plugin.yaml": "name: notes",
        "plugins/notes/__init__.py": _PLUGIN,
        "trials.py": Path(__file__).with_name("try_patches.py").read_text(),
        "run.py": _RUN,
    }
    lines = ["set -e", "cd $(mktemp -d)", "trap 'rm -rf $PWD' EXIT", "mkdir -p scripts plugins/notes"]
    lines += [f"printf %s {shlex.quote(text)} > {name}" for name, text in files.items()]
    lines += [f"printf %s {b64encode(assets.host_agent()).decode()} | base64 -d > agent.pyz"]
    lines += ['chmod +x sidecar; sed -i "s|@HOME|$PWD|g" enter.json']
    variables = "HOME=$PWD HERMES_HOME=$PWD HERMES_STACKS_MENDS=$PWD/enter.json HERMES_GATEWAY_SESSION=1"
    return "\n".join([*lines, f"env -i PATH=/usr/bin:/bin {variables} {python} run.py < /dev/null"])
