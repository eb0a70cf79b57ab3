import os

import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support import Project  # noqa: E402
from tests.support.offline import load, presets  # noqa: E402, F401

# A file's tests stay on one worker, so a long file that started last would leave the others idle.
LONGEST_FIRST = """
    generations agent stand_ins backups newer_hermes docker faults agency_guide live gateway source_install
    chat_files apptainer agency network images clouds ssh checkout podman_versions bubblewrap_plugin
    task_guides first_command prerequisites roles bubblewrap resolvers chat handmade fleet tutorial released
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
