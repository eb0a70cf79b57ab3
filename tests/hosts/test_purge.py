import pytest

from hermes_stacks.host_agent.update import claims, purge


@pytest.fixture
def stack(tmp_path):
    """Claims a workspace as `up` does, puts a file in it, and releases it as `destroy` does."""

    def stack(workspace, name="acme"):
        policy, data = str(tmp_path / "policy" / name), str(tmp_path / "data" / name)
        paths = {"home": f"{data}/hermes", "workspace": str(workspace)}
        wanted = {"owner": name, "account": None, "paths": paths, "mounts": {}, "exclusive": [], "origin": ""}
        claims.claim(policy, wanted, [str(workspace)], False)
        (workspace / "note").write_text("kept")
        claims.release(policy, name)
        return policy, name, data

    return stack


def test_the_stacks_own_workspace_goes(stack, tmp_path):
    purge.purge(*stack(tmp_path / "work"))
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == [".claims.lock"]


def test_a_former_workspace_stays(stack, tmp_path):
    stack(tmp_path / "old")
    place = stack(tmp_path / "new")
    assert purge.paths_to_purge(*place)["keep"] == [str(tmp_path / "old")]
    purge.purge(*place)
    assert (tmp_path / "old/note").exists()
    assert not (tmp_path / "new").exists()


def test_files_that_were_there_first_stay_even_in_the_stacks_folder(stack, tmp_path):
    (workspace := tmp_path / "data/acme/workspace").mkdir(parents=True)
    (workspace / "earlier").write_text("mine")
    purge.purge(*stack(workspace))
    assert (workspace / "earlier").read_text() == "mine"
    assert not (tmp_path / "data/acme/hermes").exists()


def test_a_shared_workspace_stays(stack, tmp_path):
    place = stack(tmp_path / "work")
    stack(tmp_path / "work", "bravo")
    purge.purge(*place)
    assert (tmp_path / "work/note").exists()
