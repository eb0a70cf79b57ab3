"""Text, names and paths that reach Hermes and the host exactly as written."""

import posixpath
import re
import unicodedata
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from hermes_stacks.spec.base import Invalid


class AmbiguousWord(str):
    """An unquoted `on`, `No`, `True`...: text to some YAML readers and a boolean to others."""


class NumberAsTyped(str):
    """An unquoted `0.70` or `1e-3`: a number under `settings`, and text elsewhere."""


def has_control_characters(text: str) -> bool:
    return any(unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") for character in text)


def refuse_expansion(text: str, below: str = "") -> str:
    if "${" in text:
        fix = "write the value itself, or refer to a secret with {secret: NAME}"
        if header := re.fullmatch(r"(Bearer |Basic |Token )\$\{(\w+)\}", text):
            fix = f'write {{secret: {header[2]}, prefix: "{header[1]}"}}'
        raise Invalid("contains `${`, which Hermes expands with no way to escape it", fix, below)
    return text


def as_text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int | float):
        raise Invalid("must be text", "write one value, in quotes if it has punctuation")
    if has_control_characters(text := str(value)):
        raise Invalid("contains a line break or a control character", "write it on one line")
    return refuse_expansion(text)


def matching(pattern: str, what: str, example: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise Invalid(f"`{text}` is not {what}", f"write it like {example}")
        return text

    return AfterValidator(check)


def _host_path(path: str) -> str:
    if not (path.startswith(("/", "~/")) or path == "~"):
        raise Invalid(f"`{path}` is not an absolute path", "start it with / (or ~/ for your own account)")
    if ".." in path.split("/"):
        raise Invalid(f"`{path}` contains `..`", "write the path that it leads to")
    if path != path.rstrip() or set(path) & set(':,"\\$'):
        raise Invalid(
            f"`{path}` has a character that mount options and search paths cannot carry",
            'choose a path without : , " \\ $ or a final space',
        )
    return posixpath.normpath(re.sub("^/+", "/", path))


def _sandbox_path(path: str) -> str:
    if path.startswith("~"):
        raise Invalid("`~` has no meaning inside the sandbox", "write an absolute path")
    return _host_path(path)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def overlap(first: str, second: str) -> bool:
    return is_within(first, second) or is_within(second, first)


Text = Annotated[str, BeforeValidator(as_text, json_schema_input_type=str | float | bool)]
Word = Annotated[Text, matching(r"\S(.*\S)?", "a value without outer spaces", "`name`")]
HostPath = Annotated[Text, AfterValidator(_host_path)]
SandboxPath = Annotated[Text, AfterValidator(_sandbox_path)]
UserName = Annotated[Text, matching(r"[a-z_][a-z0-9_-]{0,31}", "an account name", "hermes-acme")]
Version = Annotated[Text, matching(r"\d{1,4}\.\d{1,4}\.\d{1,4}", "a full version", '"0.19.0"')]
Commit = Annotated[Text, matching(r"[0-9a-f]{40}", "a full commit hash", "40 hexadecimal digits")]
Url = Annotated[
    Text, matching(r"https?://[^\s/@]+(/\S*)?", "a URL without credentials", "https://example.com/path")
]
