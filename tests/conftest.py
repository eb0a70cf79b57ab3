import os

import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support import Project  # noqa: E402
from tests.support.offline import load, presets  # noqa: E402, F401


def pytest_runtest_setup(item):
    if "HERMES_LAB" not in os.environ and (item.get_closest_marker("lab") or item.get_closest_marker("vm")):
        pytest.fail("this test needs the lab: run it through ./scripts/test", pytrace=False)


def pytest_runtest_logreport(report):
    """Names a worker's failure at once, since a run that is cut off prints no summary."""
    if report.failed and hasattr(report, "node"):
        errors = [line[:300] for line in report.longreprtext.splitlines() if line.startswith("E ")]
        print(f"\nFAILED {report.nodeid}", *errors[:8], sep="\n", flush=True)


@pytest.fixture
def project(tmp_path):
    """With an empty HOME."""
    (tmp_path / "home").mkdir()
    return Project(tmp_path / "project", HOME=str(tmp_path / "home"))


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    """For a module whose tests start from the same stacks."""
    return Project(tmp_path_factory.mktemp("shared") / "project")


@pytest.fixture
def no_secret_is_shown(shared_project):
    """Fails a test after which a secret has been printed, or is stored in the project."""
    yield
    said, shared_project.transcript = shared_project.transcript, ""
    assert "SeCrEt" not in said
    assert b"SeCrEt" not in shared_project.stored()
