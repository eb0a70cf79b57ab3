"""Finds the Python that a `hermes` command runs under, and its checkout if it is not among the packages."""

from __future__ import annotations

import json
import re


def named_in_entry_script(path: str) -> tuple[str, str]:
    """Reads the Python and the checkout from the entry script of a virtual environment's Hermes."""
    with open(path, "rb") as script:
        head = script.read(4096).decode(errors="replace")
    # pip names the interpreter in the first line, or in the second if its path is long or has spaces.
    if match := re.match(r"#!(\S*python[\d.]*)\s|#!/bin/sh\n'''exec' [\"']?(.*python[\d.]*)[\"']? ", head):
        return match[1] or match[2], ""
    # Upstream's earlier installer wrote a shell script that enters the checkout's environment.
    if match := re.search(r'^exec "(/[^"]+)/venv/bin/(python|hermes)" ', head, re.MULTILINE):
        return f"{match[1]}/venv/bin/python", match[1]
    return "", ""


def named_in_answer(answer: str) -> tuple[str, str]:
    """Reads the Python and the checkout from a command line that puts the checkout on `sys.path`."""
    try:
        python, *arguments = json.loads(answer.strip().rpartition("\n")[2])
        checkout = re.search(r"""sys\.path\.insert\(0, (['"])(.+?)\1\)""", " ".join(arguments))
    except (ValueError, TypeError):
        return "", ""
    return (python, checkout[2]) if checkout else ("", "")
