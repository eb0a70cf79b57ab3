"""A password in a URL is in no error, under whichever key it was written."""

from pathlib import Path

import pytest

from hermes_stacks.errors import InvalidStack, StackError
from hermes_stacks.project.loading import context_of
from hermes_stacks.spec.stack import Stack
from hermes_stacks.spec.validation import section_in
from hermes_stacks.trees import merge


def everywhere(section, text):
    """Stack values with the text under each key in turn, also in a list and as a map's key."""
    for name, field in section.model_fields.items():
        inner = section_in(field.annotation)
        below = list(everywhere(inner, text)) if inner else []
        for value in (text, [text], {text: text}, *below, *([each] for each in below)):
            yield {field.alias or name: value}
        yield from ({name: {"one": each}} for each in below if "dict" in str(field.annotation))


@pytest.mark.parametrize(
    "url", ["https://u:SeCrEt@host/v1", "ftp://u:a@b/ SeCrEt#@host", "u:SeCrEt@host", "https://SeCrEt@host"]
)
def test_no_refusal_prints_it(url):
    sound = {"backend": "docker", "image": "python:3.12-slim", "model": {"provider": "custom", "name": "m"}}
    refusals = []
    for values in everywhere(Stack, url):
        try:
            context_of("acme", merge(sound, values), Path("/nowhere"), {})
        except InvalidStack as error:
            refusals += [str(error), *(problem.message for problem in error.problems)]
    assert any("***@host" in text for text in refusals)
    assert not [text for text in refusals if "secret@" in text.lower() or "SeCrEt" in text][:5]


def test_any_error_masks_it_and_leaves_the_rest():
    kept = "`python:3@sha256:1` from ssh://admin@gw1:22 and `sftp:me@host:/srv`"
    assert str(StackError(f"pip: https://u:SeCrEt@host/x, {kept}")) == f"pip: https://u:***@host/x, {kept}"
