"""The files that are made from the code. `scripts/generate` writes them, and a test holds them to it."""

import json
import re
from pathlib import Path

import yaml

from hermes_stacks.errors import InvalidStack
from hermes_stacks.project.loading import context_of
from hermes_stacks.proof.catalogue import all_checks
from hermes_stacks.spec.schema import stack_file_schema
from hermes_stacks.spec.stack import BACKEND_NAMES, Stack
from hermes_stacks.spec.validation import section_in
from hermes_stacks.trees import merge

ROOT = Path(__file__).parents[2]
_MARKED = re.compile(r"(<!-- generated -->\n).*(<!-- end -->)", re.DOTALL)
_SETTINGS = {
    "image": "python:3.12",
    "workspace.path": "/srv/work",
    "workspace.writable: false": False,
    "limits.cpus": 2,
    "limits.memory": "4GiB",
    "limits.processes": 256,
    "limits.disk": "5GiB",
    "network: none": "none",
    "mounts": [{"source": "/data", "target": "/mnt"}],
    "env": {"REGION": "north"},
    "persistent: true": True,
    "persistent: false": False,
    "account.egress": {"allow": []},
}
_NOT_CAPPED = {("modal", "limits.cpus"), ("modal", "limits.memory")}


def _table(headings, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in (headings, ["---"] * len(headings), *rows))


def _verdict(backend, setting, value):
    key = setting.partition(":")[0]
    values = {"backend": backend, "host": "gw1"} | (
        {"ssh": {"target": "w1", "address": "10.0.0.2", "port": 22}} if backend == "ssh" else {}
    )
    values |= {"network": "none"} if key == "workspace.writable" else {}
    if (backend, key) == ("vercel_sandbox", "image"):
        value = "vercel/sandbox/universal:latest"  # it takes no other registry's
    for part in reversed(key.split(".")):
        value = {part: value}
    try:
        context_of("acme", merge(values, value), ROOT)
    except InvalidStack as error:
        if any(key.startswith(problem.key) or problem.key.startswith(key) for problem in error.problems):
            return "refused"
    return "reserved" if (backend, key) in _NOT_CAPPED else "**enforced**"


def _backend_table():
    rows = [
        [f"`{setting}`", *(_verdict(name, setting, value) for name in BACKEND_NAMES)]
        for setting, value in _SETTINGS.items()
    ]
    return _table(["Setting", *BACKEND_NAMES], rows)


def _key_rows(section, above=""):
    for name, field in section.model_fields.items():
        key = above + (field.alias or name)
        text = " ".join((field.description or "").split())
        choices = re.findall(r"'(\w+)'", "".join(re.findall(r"Literal\[(.*?)\]", str(field.annotation))))
        if len(choices) > 1:
            text += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
        elif choices and f"`{choices[0]}`" not in text:
            text += f" May be `{choices[0]}`."
        is_plain = isinstance(field.default, str | int) and field.default != "" and "Default" not in text
        text += f" Default: `{str(field.default).lower()}`." if is_plain else ""
        yield [f"`{key}`", text + (" Required." if field.is_required() else "")]
        inner = section_in(field.annotation)
        if inner and key in ("ssh.target", "account.limits"):
            continue  # they have the keys of `host` and `limits`
        if inner and inner.__name__ not in ("SecretRef", "PrefixedRef", "GivenRef", "HeaderRef"):
            yield from _key_rows(inner, key + ("[]." if key == "mounts" else "."))


def _reference():
    rows = {}
    for key, text in _key_rows(Stack):
        key = re.sub(r"gateway\.(?!api\.port)\w+\.(?=port|domain)", "gateway.LISTENER.", key)
        key = re.sub(r"gateway\.[a-z_]+\.(?!port)", "gateway.PLATFORM.", key)
        rows.setdefault(re.sub(r"agent\.(mcp|jobs)\.", r"agent.\1.NAME.", key), text)
    return _table(["Key", "Meaning"], map(list, rows.items()))


def _checks():
    rows = ([f"`{c.id}`{' †' * (c.stage == 'verify')}", c.sentence, c.fix] for c in all_checks())
    return _table(["Id", "What it shows", "If it fails"], rows)


def _default_of(option):
    if option.get("required"):
        return "Required"
    return f"`{json.dumps(option['default'])}`" if "default" in option else ""


def _role_pages():
    pages, rows = {}, []
    for file in sorted(ROOT.glob("roles/*/meta/argument_specs.yml")):
        role, spec = file.parents[1], yaml.safe_load(file.read_text())["argument_specs"]["main"]
        variables = [
            [f"`{name}`", option.get("type", "str"), _default_of(option), _in_a_cell(option["description"])]
            for name, option in (spec.get("options") or {}).items()
        ]
        parts = [f"# {role.name}\n", f"{spec['short_description']}.\n"]
        parts += [f"{_in_a_cell(spec['description'])}\n"] if "description" in spec else []
        parts += [_table(["Variable", "Type", "Default", "Meaning"], variables)] if variables else []
        parts += ["`tasks_from: remove` takes it away again.\n"] * (role / "tasks/remove.yml").exists()
        pages[role / "README.md"] = "\n".join([*parts, "<!-- Generated from meta/argument_specs.yml. -->\n"])
        rows.append([f"[`{role.name}`]({role.name}/README.md)", spec["short_description"]])
    return pages, _table(["Role", "Job"], rows)


def _in_a_cell(description):
    return " ".join((description if isinstance(description, str) else " ".join(description)).split())


def files():
    wanted = {ROOT / "stacks/schema.json": json.dumps(stack_file_schema(), indent=2) + "\n"}
    pages, roles = _role_pages()
    wanted |= pages
    tables = {"docs/reference": _reference(), "docs/backends": _backend_table(), "docs/checks": _checks()}
    for name, table in (tables | {"roles/README": roles}).items():
        path = ROOT / f"{name}.md"
        wanted[path] = _MARKED.sub(lambda match, table=table: match[1] + table + match[2], path.read_text())
    return wanted


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
