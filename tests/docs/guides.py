"""Runs the commands of the manual's guides."""

import os
import re
from pathlib import Path

from tests.docs.generated import ROOT
from tests.support.project import quick_command


def put_on_path(project):
    project.environment["PATH"] = f"{Path(quick_command()).parent}:{os.environ['PATH']}"


def section(page, heading=None):
    """Without a heading, the page's opening."""
    text = (ROOT / f"docs/{page}.md").read_text()
    return (text.partition(f"\n## {heading}\n")[2] if heading else text).partition("\n## ")[0]


def blocks(page, heading=None, language="sh"):
    return re.findall(f"(?s)```{language}\n(.*?)```", section(page, heading))


def run_section(project, page, heading=None, between=""):
    """`between` comes after the first block. A prompt for a secret is answered from its variable."""
    first, *rest = blocks(page, heading)
    script = "".join([first, between, *rest])
    script = re.sub(r"(?m)^hermes-stacks secret set \S+ (\w+)$", r'\g<0> <<< "$\1"', script)
    return project.execute(["bash", "-ec", script]).stdout
