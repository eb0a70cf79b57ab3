import os

import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support import Project  # noqa: E402
from tests.support.offline import load, presets  # noqa: E402, F401

# A file's tests stay on one worker, so a long file that started last would leave the others idle.
LONGEST_FIRST = """
    faults stand_ins generations backups agency_guide agent chat_files live handmade agency docker
    newer_hermes images podman_versions checkout apptainer gateway roles bubblewrap_plugin first_command
    prerequisites resolvers tutorial task_guides source_install ssh clouds fleet chat bubblewrap
"""


def pytest_collection_modifyitems(items):
    places = {f"test_{name}": place for place, name in enumerate(LONGEST_FIRST.split())}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


def pytest_runtest_setup(item):
    if "HERMES_LAB" not in os.environ and (item.get_closest_marker("lab") or item.get_closest_marker("vm")):
        pytest.fail("this test needs the lab: run it through ./scripts/test", pytrace=False)


@pytest.fixture
def project(tmp_path):
    """With an empty HOME."""
    (tmp_path / "home").mkdir()
    return Project(tmp_path / "project", HOME=str(tmp_path / "home"))


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    """For a module whose tests follow one stack through its life."""
    return Project(tmp_path_factory.mktemp("shared") / "project")
