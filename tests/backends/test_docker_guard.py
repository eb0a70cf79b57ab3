"""The guard before a stub engine. tests/stacks/ has it before real ones."""

import json
import os
import shlex
import shutil
import sys

import pytest

from hermes_stacks.errors import InvalidStack
from hermes_stacks.host_agent.sandbox.liveness import sandbox_fault

IMAGE, IMAGE_ID, OURS = "registry.example/sandbox:1", "sha256:" + "1" * 64, "c" * 64
HAND_BACK = (
    "run --rm -i --pull never --network none --user 0:0 --cap-add FOWNER --pids-limit 64 "
    "-e PATH=/usr/sbin:/usr/bin:/sbin:/bin -e LD_PRELOAD= -w / --name back {} --entrypoint '' IMAGE_ID find"
)


@pytest.fixture
def make(guarded):
    def make(runtime="docker"):
        guard = guarded("docker", runtime, backend="docker", image=IMAGE, docker={"runtime": runtime})
        guard.write("policy/image-id", IMAGE_ID + "\n")
        guard.answers({"--no-trunc": f"{OURS} hermes-1"})
        return guard

    return make


@pytest.fixture
def guard(make):
    return make()


def words(guard, line):
    places = {"IMAGE_ID": IMAGE_ID, "IMAGE": IMAGE, "OURS": OURS, "HOME": guard.home}
    for name, value in places.items():
        line = line.replace(name, value)
    return shlex.split(line)


def given(guard, line):
    return guard.passed_on(*words(guard, line))["arguments"]


def test_the_stacks_limits_replace_whatever_hermes_asks_for(guard):
    arguments = given(guard, "run -d --cap-add SYS_ADMIN --pids-limit 9 --tmpfs /tmp:size=9g IMAGE sleep -x")
    assert not {"SYS_ADMIN", "9", "/tmp:size=9g"} & set(arguments)
    assert {"--pids-limit=512", "--memory=2048m"} <= set(arguments)
    assert arguments[-3:] == [IMAGE_ID, "sleep", "-x"]


def test_a_secret_goes_by_the_environment(guard):
    call = guard.passed_on("run", IMAGE)
    assert "SeCrEt" not in " ".join(call["arguments"])
    assert "--env=TOKEN" in call["arguments"]
    assert call["environment"]["TOKEN"] == 'a\\b "SeCrEt"'


@pytest.mark.parametrize(
    "line",
    [
        "version",
        "info --format '{{.Driver}}'",
        "image inspect --format '{{json .Config.Entrypoint}}' IMAGE_ID",
        "inspect -f '{{.State.Running}}' OURS",
        "start OURS",
        "stop -t 10 OURS",
        "rm -f OURS",
        "exec -w / -i OURS bash -c --privileged",
        "exec -i -u 0:0 -e LD_PRELOAD= OURS /usr/bin/find",
    ],
)
def test_hermess_own_calls_pass_unchanged(guard, line):
    assert given(guard, line) == words(guard, line)
    assert guard.log == ""


@pytest.mark.parametrize(
    "line",
    [
        "",
        "container run --privileged IMAGE",
        "--host tcp://elsewhere run IMAGE",
        "create --privileged IMAGE",
        "cp /etc OURS:/etc",
        "commit OURS IMAGE",
        "pull other",
        "image rm IMAGE",
        "image inspect other",
        "rm OURS --link",
        "exec",
        "exec --privileged OURS true",
        "exec --env-file HOME/.env OURS true",
        "exec --env=KEY=SeCrEt OURS true",
        "discard-task ../../memories",
        "run other",
        "run -v",
        "run --privileged IMAGE",
        "run --pid=host IMAGE",
        "run --add-host host.docker.internal:host-gateway IMAGE",
        "run -v /etc IMAGE",
        "run -v /etc:/etc IMAGE",
        "run -v /:/host:ro IMAGE",
        "run -v HOME:/h:ro IMAGE",
        "run -v HOME/auth.json:/root/.hermes/a:ro IMAGE",
        "run -v /etc:/root/.hermes/e:ro IMAGE",
        "run -v /etc:/root/.hermes/skills/../../../e:ro IMAGE",
        "run -v HOME/.env:/e:ro IMAGE",
        "run -v HOME/sandboxes/docker/a/home/link:/root IMAGE",
        "run -v HOME/sandboxes/docker/../home:/root IMAGE",
        "run -v HOME/skills:/root/.hermes/skills IMAGE",
        "run --volumes-from OURS IMAGE",
        "run --entrypoint sh IMAGE",
        HAND_BACK.format("--mount type=bind,src=HOME,dst=/root"),
        HAND_BACK.format("--mount type=bind,src=HOME/sandboxes/a,src=/,dst=/root"),
    ],
)
def test_what_it_does_not_know_is_refused(guard, line):
    done = guard(*words(guard, line))
    assert (done.returncode, done.stdout) == (125, "")
    assert "refused" in done.stderr
    assert "refused" in guard.log
    assert "SeCrEt" not in done.stderr + guard.log


@pytest.mark.parametrize("line", ["exec other true", "rm -f other", HAND_BACK.format("--volumes-from other")])
def test_on_a_shared_engine_another_container_does_not_exist(guard, line):
    done = guard(*words(guard, line))
    assert (done.returncode, done.stdout) == (1, "")
    assert "No such container" in done.stderr


@pytest.mark.parametrize("line", ["exec {} OURS true", "run {} IMAGE true"])
def test_an_unlisted_variable_is_withheld_and_the_log_says_so_once(guard, line):
    for asked in ("-e WEATHER_KEY=SeCrEt -e TOKEN=SeCrEt", "-e WEATHER_KEY -e REGION"):
        arguments = given(guard, line.format(asked))
        assert not [word for word in arguments if word == "-e" or "WEATHER" in word or "SeCrEt" in word]
    (logged,) = guard.log.splitlines()
    assert "add `WEATHER_KEY: {secret: WEATHER_KEY}` to `env`" in logged


@pytest.mark.parametrize(
    "mount", ["--volumes-from OURS", "--mount type=bind,src=HOME/sandboxes/docker/a/home,dst=/root"]
)
def test_files_are_handed_back_by_a_container_with_no_network_or_secret(guard, mount):
    call = guard.passed_on(*words(guard, HAND_BACK.format(mount)))
    assert {*words(guard, mount), "--network=none", "--cap-drop=ALL", "LD_PRELOAD="} <= set(call["arguments"])
    assert not [word for word in call["arguments"] if word.startswith(("--env", "--volume="))]
    assert "TOKEN" not in call["environment"]


def test_only_the_skills_that_the_stack_lists_are_mounted(guarded, tmp_path):
    listed, other = (tmp_path / name for name in ("listed", "other"))
    listed.mkdir()
    guard = guarded(
        "docker", backend="docker", image=IMAGE, settings={"skills": {"external_dirs": [str(listed)]}}
    )
    guard.write("policy/image-id", IMAGE_ID)
    binds = [f"{listed}:/root/.hermes/external_skills/0:ro", f"{other}:/root/.hermes/external_skills/1:ro"]
    binds += ["/etc:/root/.hermes/project_skills/0:ro", "/etc:/root/.hermes/skills:ro"]
    arguments = given(guard, f"run -v {' -v '.join(binds)} IMAGE")
    assert [bind in arguments for bind in binds] == [True, False, False, False]
    assert f"{guard.home}/skills:/root/.hermes/skills:ro" in arguments
    assert guard.log.count("skills.external_dirs") == 2


def test_a_file_that_hermes_could_swap_for_a_link_is_left_out(guard):
    guard.write(f"{guard.home}/token.json", "")
    assert "token.json" not in str(given(guard, "run -v HOME/token.json:/root/.hermes/token.json:ro IMAGE"))
    assert "agent.credential_files" in guard.log


@pytest.mark.parametrize(("found", "named"), [(IMAGE_ID, IMAGE), ("1" * 64, IMAGE), ("2" * 64, "2" * 64)])
def test_hermes_is_told_the_images_name_only_if_the_container_runs_it(guard, found, named):
    guard.answers({"--no-trunc": f"{OURS} hermes-1", "inspect": found})
    assert guard("inspect", "--format", "{{.Config.Image}}", OURS[:12]).stdout == f"{named}\n"


@pytest.mark.parametrize(
    ("status", "networks", "said"),
    [("exited", {}, ""), ("paused", {}, "one is paused\n"), ("running", {}, "one has lost its network\n")],
)
def test_which_states_are_broken(guard, status, networks, said):
    container = {"Name": "/one", "State": {"Status": status}, "NetworkSettings": {"Networks": networks}}
    guard.answers({"ps": OURS, "inspect": json.dumps([container])})
    done = guard("broken-sandboxes")
    assert (done.returncode, done.stdout) == (0, said)


@pytest.mark.skipif(sys.platform != "linux", reason="the probe uses Linux's stat")
def test_the_probe_tells_a_folder_from_its_copy(tmp_path):
    seen, copy = tmp_path / "seen", tmp_path / "copy"
    seen.mkdir()
    shutil.copytree(seen, copy)
    assert sandbox_fault([], "/", {str(seen): str(seen)}) == ""
    assert "has a former copy" in sandbox_fault([], "/", {str(seen): str(copy)})
    assert "cannot run a command" in sandbox_fault([], os.devnull, {str(seen): str(seen)})
    assert "cannot run a command" in sandbox_fault(["true"], "/", {str(seen): str(seen)})


@pytest.mark.parametrize(
    ("version", "network"), [("3.4.4", "slirp4netns"), ("5.8.1", "slirp4netns"), ("6.0.0-dev", "pasta")]
)
def test_podmans_network_follows_its_version(make, version, network):
    guard = make("podman")
    guard.answers({"--version": f"podman version {version}"})
    assert [w for w in given(guard, "run IMAGE") if w.startswith("--network")] == [f"--network={network}"]


def test_hermess_own_proxy_is_refused_where_it_has_one(load):
    values = {"backend": "docker", "settings": {"proxy": {"enabled": True}}}
    load(values | {"install": {"pypi": "0.19.0"}})
    with pytest.raises(InvalidStack, match=r"settings\.proxy\.enabled"):
        load(values | {"install": {"existing": "/usr/bin/hermes", "version": "0.22.2"}})


def test_on_a_shared_engine_only_our_own_tags_are_removed(guard):
    def removed(*tags):
        guard.answers({"inspect": json.dumps([{"RepoTags": tags}])})
        guard.write(
            guard.program,
            guard.program.read_text().replace(
                "print(json.dumps({", "open(sys.argv[0] + '.said', 'w').write(json.dumps({"
            ),
        )
        said = guard.program.with_suffix(".said")
        said.write_text('{"arguments": []}')
        assert guard("remove-images", IMAGE_ID, "sha256:old").stdout == "sha256:old\n"
        return json.loads(said.read_text())["arguments"]

    ours = "localhost/hermes-stacks/sandbox:1"
    assert removed("python:3", ours) == ["rmi", ours]
    assert removed("python:3") == removed() == []
