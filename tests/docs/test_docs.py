import re

import pytest

from hermes_stacks.cli.main import app
from tests.docs.generated import ROOT, files

PAGES = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]


def test_generated_files_are_current():
    assert [path.name for path, text in files().items() if path.read_text() != text] == [], (
        "run scripts/generate"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_page_that_the_code_names_exists():
    sources = [
        path
        for folder in ("hermes_stacks", "roles", "stacks", "scripts", "templates")
        for path in (ROOT / folder).rglob("*")
    ]
    text = "".join(path.read_text() for path in sources if path.is_file() and path.suffix != ".pyc")
    assert [
        page for page in set(re.findall(r"(?<![\w/])docs/[\w/-]+\.md", text)) if not (ROOT / page).exists()
    ] == []


def test_every_command_is_documented():
    page = (ROOT / "docs/commands.md").read_text()
    assert [
        name
        for each in app.registered_commands
        if f"`{(name := each.name or each.callback.__name__)}" not in page
    ] == []
