from dataclasses import replace
from xml.etree import ElementTree

from hermes_stacks.proof.reports import render_report
from hermes_stacks.proof.results import Report, Result

FORGED = '<script>alert(1)</script> | ![x](http://x) "\x1b[31m\x00'
PASSED = Result("files.modes", "Files are private.", "passed", "", "run `up`")
FAILED = Result("docker.tmpfs", "Sizes hold.", "failed", FORGED, "run `up`")
SKIPPED = Result("hermes.plugin", "It is there.", "not checked", "no Hermes", "install it")
REPORTS = [
    Report(
        "alpha",
        "docker",
        "gw1",
        "2026-01-02T03:04:05+00:00",
        checks=[PASSED, SKIPPED],
        exposures=["Open network.", "`<img>` is mounted."],
    ),
    Report("omega", "docker", "gw1", "2026-01-02T03:04:05+00:00", checks=[PASSED, FAILED]),
]


def test_junit_parses_whatever_a_sandbox_printed():
    omega, alpha = ElementTree.fromstring(render_report("xml", REPORTS))
    assert [omega.get(key) for key in ("name", "tests", "failures", "skipped")] == ["omega", "2", "1", "0"]
    assert omega.find("testcase/failure").get("message").startswith("<script>")
    assert alpha.find("testcase/skipped").get("message") == "no Hermes"


def test_the_page_has_failures_first_and_loads_nothing():
    page = render_report("html", REPORTS)
    assert page.index("omega") < page.index("alpha")
    assert page.index("Sizes hold.") < page.index("Files are private.")
    assert "Open network." in page
    assert "<code>&lt;img&gt;</code> is mounted." in page
    assert not any(markup in page for markup in ("<script", "<link", "<img", "url("))


def test_markdown_keeps_a_finding_as_text():
    assert r"\<script\>alert(1)\</script\> \| !\[x\](http://x)" in render_report("md", REPORTS)


def test_only_a_whole_pass_is_called_proven():
    whole = replace(REPORTS[0], checks=[PASSED])
    assert "alpha is proven" in render_report("html", [whole])
    for partial in (REPORTS[0], replace(whole, only=["files.*"])):
        assert "alpha is partly checked" in render_report("html", [partial])
