"""Reports as files: JUnit XML, Markdown and one self-contained HTML page."""

import re
from collections.abc import Mapping, Sequence

from hermes_stacks.hermes.render import templates
from hermes_stacks.proof.results import Report, Result

_TOPICS = {
    "host": "Host",
    "account": "Account",
    "files": "Files",
    "hermes": "Hermes",
    "sandbox": "Sandbox",
    "gateway": "Gateway",
    "services": "Host",
    "backup": "Host",
    "alerts": "Host",
    "agent": "Hermes",
    "model": "Hermes",
    "broker": "Account",
}
_BACKEND_TOPIC = "Backend"
_GRAVEST_FIRST = ("failed", "not checked", "passed")
# What a sandbox prints can end up in a finding, and XML has no way to write these.
_UNPRINTABLE = re.compile("[^\t\n\x20-\x7e\xa0-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def _topic(result: Result) -> str:
    return _TOPICS.get(result.id.partition(".")[0], _BACKEND_TOPIC)


def _in_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|~&@$])", r"\\\1", " ".join(text.split()))


def _by_topic(report: Report) -> dict[str, list[Result]]:
    grouped: dict[str, list[Result]] = {}
    for result in sorted(report.checks, key=lambda result: _GRAVEST_FIRST.index(result.status)):
        grouped.setdefault(_topic(result), []).append(result)
    return grouped


def rendered(template: str, **values: object) -> str:
    return _UNPRINTABLE.sub("\ufffd", templates().get_template(template).render(**values))


def render_report(kind: str, reports: Sequence[Report], overviews: Mapping[str, object] | None = None) -> str:
    """Renders the reports as `xml`, `md` or `html`.

    The HTML page begins each stack with its overview from operations/overview.py, where it has one.
    """
    ordered = sorted(reports, key=lambda report: (report.ok, report.stack))
    grid = {report.stack: _by_topic(report) for report in ordered}
    topics = [
        topic
        for topic in dict.fromkeys([*_TOPICS.values(), _BACKEND_TOPIC])
        if any(topic in row for row in grid.values())
    ]
    return rendered(
        f"report.{kind}.j2",
        reports=ordered,
        grid=grid,
        topics=topics,
        order=_GRAVEST_FIRST,
        md=_in_markdown,
        overviews=overviews or {},
    )
