"""A command that edits a stack file changes only the lines that it means to."""

import json
import random
import re
import shutil

import pytest
import yaml

from hermes_stacks.errors import InvalidStack
from hermes_stacks.project.yaml_edit import edited
from hermes_stacks.trees import merge

SECRETS = ("config", "hermes:secrets")
VALUES = (
    *("4.0", "1.0", "0.20", "022", "0x1F", "1e3", "1_000", "2026-01-02", "TRUE", "off", "~", "", "café 🙂"),
    *("'it''s'", '"a # b"', "{z: 1.0, a: [2.50]}", "[]", "{}", "*shared", "{<<: *shared, b: 1.10}"),
    *("|\n>>one\n\n>># two", ">-\n>>one\n>>two", "|+\n>>kept\n", "one\n>>two", "\n>>- 1.0\n>>- b: 2.0"),
    *("\n>- 1.0", "\n>>z: 1.0\n>># a: 2\n>>b:", "[1.0,\n>>2.0]"),
)
OLD_SECRETS = (
    *("", " {}", " ~  # none yet", " {A: {secure: a}}", " {A: {secure: a}, B: {secure: b},}"),
    *(" {\n>>B: {secure: b},  # why\n>>A: {secure: a}\n>>}", "\n>>A: plain", "\n>>A:\n>>B: {secure: b}"),
    *(" # ours\n>>A:\n>>>secure: a", "\n>>B:\n>>>secure: 'b'\n>># why\n>>A:\n>>>secure: >-\n>>>>a"),
)


def stack_file(chance):
    """A file in one of the styles in which people write and editors save."""
    entries = [
        f">hermes:k{chance.random()}: {value}" for value in chance.sample(VALUES, chance.randint(0, 5))
    ]
    entries += [f">hermes:secrets:{chance.choice(OLD_SECRETS)}"] * chance.randint(0, 1)
    entries += chance.sample(["", "# left", "  # hermes:gateway: {}", ">hermes:n: 1.0  # right"], 2)
    chance.shuffle(entries)
    text = "\n".join(["config:  # all", ">hermes:z: &shared {a: 1.0}", *entries])
    step = " " * chance.choice([2, 4])
    text = re.sub("(?m)^>+", lambda marks: step * len(marks[0]), text)
    if chance.random() < 0.15:
        text = json.dumps(
            yaml.load(text, yaml.BaseLoader), indent=chance.choice([None, 2]), ensure_ascii=False
        )
    text = (
        chance.choice(["", "---\n", "# Café\n\n"])
        + text
        + chance.choice(["", "\n", "\n\n# end\n", "\n...\n"])
    )
    return chance.choice(["", "\ufeff"]) + text.replace("\n", chance.choice(["\n", "\r\n"]))


def read(text):
    return yaml.load(text, yaml.BaseLoader)


def is_subsequence(part, whole):
    rest = iter(whole)
    return all(each in rest for each in part)


def other_lines(text):
    """Those that hold no secret and open or close no map of them."""
    ours = r'secrets|secure|\b[AB]"?:|^\s*(a|[{}],?)\s*$'
    return [line for line in text.removeprefix("\ufeff").splitlines() if not re.search(ours, line)]


def test_only_the_secrets_lines_change():
    chance = random.Random(22)
    for _ in range(200):
        before = stack_file(chance)
        after = edited(before, {("encryptionsalt",): "v1:s=", (*SECRETS, "A", "secure"): "v1:+/="}, "file")
        new = {"encryptionsalt": "v1:s=", "config": {"hermes:secrets": {"A": {"secure": "v1:+/="}}}}
        assert read(after) == merge(read(before), new), before
        removed = edited(after, {(*SECRETS, "A"): None}, "file")
        assert read(removed) == merge(read(after), {"config": {"hermes:secrets": {"A": None}}}), before
        for text in (after, removed):
            if '"config"' in before:  # on one line, ours are among the others
                assert is_subsequence(re.sub(r'"hermes:secrets".*', "", before, flags=re.S), text), before
            else:
                assert other_lines(text.replace("encryptionsalt", "secure")) == other_lines(before), before
            assert re.findall("#.*", text.replace("\r", "")) == re.findall("#.*", before.replace("\r", ""))
            assert text.startswith("\ufeff") == before.startswith("\ufeff")
            assert set(re.findall("\r?\n", text)) == set(re.findall("\r?\n", before))
        assert after.endswith("\n") == before.endswith("\n"), before


def test_a_secret_is_written_where_a_person_would_put_it():
    before = "# Acme\nconfig:\n  hermes:limits:\n    cpus: 2\n    # memory: 1GiB\n\n# The end\n"
    after = edited(before, {("encryptionsalt",): "v1:s", (*SECRETS, "NULL", "secure"): "v1:x"}, "file")
    assert after == (
        "# Acme\nencryptionsalt: v1:s\nconfig:\n  hermes:limits:\n    cpus: 2\n    # memory: 1GiB\n"
        '  hermes:secrets:\n    "NULL":\n      secure: v1:x\n\n# The end\n'
    )


@pytest.mark.parametrize("before", ["", "# Soon", "config:", "config: {}\n", "{}"])
def test_an_empty_file_takes_a_secret(before):
    after = edited(before, {(*SECRETS, "A", "secure"): "v1:x"}, "file")
    assert read(after) == {"config": {"hermes:secrets": {"A": {"secure": "v1:x"}}}}


@pytest.mark.parametrize("change", [{(*SECRETS, "A", "secure"): "new"}, {(*SECRETS, "A"): None}])
@pytest.mark.parametrize(
    "config",
    [
        "{hermes:secrets: {A: &a {secure: a}, B: *a}}",
        "{hermes:secrets: &all {A: {secure: a}}, mine:copy: *all}",
        "{<<: {hermes:secrets: {A: {secure: a}, B: {secure: b}}}}",
    ],
)
def test_a_change_that_would_reach_another_value_is_refused(config, change):
    with pytest.raises(InvalidStack, match="without an anchor"):
        edited(f"config: {config}", change, "file")


TYPED = (
    "\ufeff# Acme\r\nconfig:\r\n  hermes:settings: {tts: {speed: 1.0}}\r\n  hermes:backend:   local\r\n"
    "  hermes:model: {provider: nous, name: &name 4.0}\r\n  hermes:env: {Z: *name, A: 022}  # kept"
)


def test_removing_a_secret_takes_no_key_and_keeps_a_link_and_a_mode(project):
    (real := project.root / "real.yaml").write_bytes(
        f"{TYPED}\r\n  hermes:secrets: {{A: {{secure: a}}}}".encode()
    )
    real.chmod(0o640)
    (project.root / "stacks/Pulumi.acme.yaml").symlink_to(real)
    project.cli("secret", "remove", "acme", "A")
    assert real.read_bytes().decode() == f"{TYPED}\r\n  hermes:secrets: {{}}"
    assert real.stat().st_mode & 0o777 == 0o640


@pytest.mark.slow
def test_the_engine_never_saves_the_real_file(project):
    def without_our_lines():
        return re.sub(r"encryptionsalt.*\n|\r\n  hermes:secrets:(?s:.*)", "", file.read_bytes().decode())

    (project.root / "state").mkdir()
    (project.root / "phrase").write_text("right")
    project.environment |= {"PULUMI_BACKEND_URL": "file://./state", "PULUMI_CONFIG_PASSPHRASE_FILE": "phrase"}
    file = project.root / "stacks/Pulumi.acme.yaml"
    # The first makes the stack, and the others find it without a key.
    for head, command in (("", "env acme"), ("secretsprovider: passphrase\r\n", "preview acme")):
        file.write_bytes(TYPED.replace("config:", f"{head}config:").encode())
        project.cli(*command.split())
        assert b"encryptionsalt" in file.read_bytes()
        assert without_our_lines() == TYPED
    shutil.rmtree(project.root / "state/.pulumi")
    file.write_bytes(TYPED.encode())
    project.cli("secret", "set", "acme", "TOKEN", stdin="1.0")
    assert without_our_lines() == TYPED
    assert project.cli("secret", "get", "acme", "TOKEN").stdout == "1.0\n"

    before = file.read_bytes()
    (project.root / "phrase").write_text("wrong")
    project.cli("secret", "set", "acme", "OTHER", stdin="x", expect=1)
    assert file.read_bytes() == before
