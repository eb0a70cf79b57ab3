"""Under Hermes's own Python, after our patches: what the agent can do with tools, jobs and programs.

`tests/support/patched_hermes.py` makes the home, the policy and a `sidecar` that only notes its calls.
"""

import argparse
import asyncio
import contextlib
import io
import json
import os
import subprocess
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import model_tools
from cron import jobs, scheduler
from gateway.run import GatewayRunner
from hermes_cli.cron import cron_command
from run_agent import AIAgent
from tools import terminal_tool
from tools.registry import registry

HOME = Path(os.environ["HERMES_HOME"])
POLICY = json.loads(Path(os.environ["HERMES_STACKS_MENDS"]).read_text())["mends"]
IS_NEWER = POLICY["version"] != "0.19.0"
CRON = "cronjob_manage" if IS_NEWER else "cronjob"
STACKS_JOB = {"id": "stack-digest", "name": "digest", "prompt": "p", "enabled": True, "state": "scheduled"}
HOURLY = {"schedule": {"kind": "interval", "minutes": 60}, "next_run_at": "2001-01-01T00:00:00+00:00"}


def call(tool, **arguments):
    return model_tools.handle_function_call(tool, arguments)


def create(schedule="every 1h", **more):
    return call(CRON, action="create", schedule=schedule, prompt="p", **more)


def operator(action, job_id):
    with contextlib.redirect_stdout(io.StringIO()):
        arguments = argparse.Namespace(cron_command=action, job_id=job_id, at=None, run_now=False)
        with ThreadPoolExecutor() as apart:  # as another process would be
            apart.submit(cron_command, arguments).result()


def offered(toolsets):
    found = model_tools.get_tool_definitions(toolsets, quiet_mode=True, skip_tool_search_assembly=True)
    return {tool["function"]["name"] for tool in found}


class EndlessModel(BaseHTTPRequestHandler):
    """Calls a tool whenever it is offered any, and prefers to hand the work to a subagent."""

    requests = []  # noqa: RUF012

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        names = [tool["function"]["name"] for tool in request.get("tools") or ()]
        if "messages" not in request:
            return self.send_error(404)
        self.requests.append(names)
        count = len(self.requests)
        name, arguments = "skills_list", {"category": f"c{count}"}
        if "delegate_task" in names:
            name, arguments = "delegate_task", {"tasks": [{"goal": f"Go on with part {count} of the work"}]}
        function = {"name": name, "arguments": json.dumps(arguments)}
        calls = [{"index": 0, "id": f"call_{count}", "type": "function", "function": function}]
        goes_on = names and "maximum number" not in str(request["messages"][-1]) and count < 200
        message = {"role": "assistant"} | ({"tool_calls": calls} if goes_on else {"content": "The summary."})
        choice = {"index": 0, "finish_reason": "tool_calls" if goes_on else "stop"}
        streams = request.get("stream")
        body = json.dumps({"id": "1", "choices": [choice | {"delta" if streams else "message": message}]})
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
        self.end_headers()
        return self.wfile.write((f"data: {body}\n\ndata: [DONE]\n\n" if streams else body).encode())

    def log_message(self, *_):
        pass


class Tools(unittest.TestCase):
    def test_a_tool_that_hermes_adds_is_neither_offered_nor_run(self):
        for name, toolset in (("new_tool", "file"), ("newer_tool", "new_toolset")):
            schema = {"description": "d", "parameters": {"type": "object", "properties": {}}}
            registry.register(name, toolset, schema, lambda *_, **__: "ran")
            assert "Refused" in call(name)
            assert "ran" not in call("tool_call", name=name, arguments={})
        for toolsets in (None, ["all"], ["file", "new_toolset", "project", "kanban", "skills", "notes"]):
            assert offered(toolsets) - set(POLICY["tools"]["names"]) == {"note"}
        for name in ("browser_exec", "browser_cdp", "computer_use", "kanban_create", "manage_connections"):
            assert "Refused" in call(name)

    def test_the_usual_tools_and_a_plugins_work(self):
        assert {"memory", "skill_view", "delegate_task", "session_search", "clarify", CRON} <= offered(None)
        assert call("note") == "noted"

    def test_each_tool_of_this_hermes_has_been_judged(self):
        withheld = ("kanban", "computer_use", "connections", "project", "desktop_ui", "onboarding", "catalog")
        on_request = ("a2a", "discord", "discord_admin", "spotify", "video", "video_gen", "notes", "mqtt")
        left = {
            name
            for name, toolset in registry.get_tool_to_toolset_map().items()
            if toolset not in withheld + on_request and name not in POLICY["tools"]["names"]
        }
        assert left <= {"browser_exec", "browser_cdp", "browser_vault", "read_terminal", "close_terminal"} | {
            "new_tool",
            "newer_tool",
        }, left

    def test_conversations_share_one_sandbox(self):
        with mock.patch.dict(os.environ, HERMES_SESSION_KEY="telegram:1", TERMINAL_ENV="daytona"):
            assert terminal_tool._resolve_container_task_id("a-turn") == "default"

    def test_a_chat_has_no_kanban_board(self):
        assert "Refused" in GatewayRunner._check_slash_access(None, None, "kanban")


class Variables(unittest.TestCase):
    def test_a_skills_variable_is_in_no_argument(self):
        from tools.environments.docker import DockerEnvironment

        sandbox = mock.Mock(_env={}, _forward_env=["WEATHER_KEY"])
        sandbox._resolve_passthrough_env.return_value = {"WEATHER_KEY": "SeCrEt"}, set()
        with mock.patch.dict(os.environ, WEATHER_KEY="SeCrEt"):
            assert DockerEnvironment._build_init_env_args(sandbox) == ["-e", "WEATHER_KEY"]


class Files(unittest.TestCase):
    def setUp(self):
        from tools.environments.local import LocalEnvironment
        from tools.file_operations import ShellFileOperations

        (folder := HOME / self._testMethodName).mkdir()
        self.folder, self.files = folder, ShellFileOperations(LocalEnvironment(cwd=str(folder)))

    def test_a_link_is_written_through(self):
        (self.folder / "private").touch(0o600)
        (link := self.folder / "link").symlink_to("private")
        assert not self.files.write_file(str(link), "new").error
        assert (link.is_symlink(), link.read_text(), link.stat().st_mode & 0o777) == (True, "new", 0o600)

    def test_the_working_folder_is_searched_without_ripgrep(self):
        for name in ("inner/note", ".git/note"):
            (path := self.folder / name).parent.mkdir()
            path.write_text("sought")
        (found,) = self.files._search_with_grep("sought", ".", None, 50, 0, "content", 0).matches
        assert found.path.endswith("/inner/note")


class Jobs(unittest.TestCase):
    def setUp(self):
        for path in HOME.glob("cron/stack-*.json"):
            path.unlink()
        self.keep()

    def keep(self, *others):
        (HOME / "cron").mkdir(exist_ok=True)
        (HOME / "cron/jobs.json").write_text(json.dumps({"jobs": [STACKS_JOB | HOURLY, *others]}))

    def test_the_stacks_job_is_only_the_operators_to_change(self):
        before = jobs.load_jobs()
        for job_id in ("stack-digest", "DIGEST"):
            for action in ("pause", "resume", " Remove", "update", "run", "trigger"):
                assert "only the operator" in call(CRON, action=action, job_id=job_id, prompt="q"), action
        with self.assertRaisesRegex(ValueError, "only the operator"):  # noqa: PT027
            jobs.trigger_job("digest")  # as the API does
        assert jobs.load_jobs() == before
        jobs.update_job("stack-digest", {"last_delivery_error": "e"})
        operator("pause", "stack-digest")
        assert not jobs.get_job("stack-digest")["enabled"]

    def test_schedules_and_choices(self):
        own = json.loads(create("*/15 * * * *"))["job_id"]
        choices = [{"workdir": "/tmp"}, {"script": "say.sh"}, {"deliver": "telegram,bot-chat"}]
        choices += [{"monitor": "http://127.0.0.1:1/"} if IS_NEWER else {"model": {"model": "large"}}]
        often = ("every 14m", "* * * * *", "0,5 8 * * 1", "*/25 * * * *", "5-5 * * * *", "0 8 * * * *")
        for choice in (*choices, *({"schedule": each} for each in often)):
            assert "Refused" in create(**choice), choice
            assert "Refused" in call(CRON, action="update", job_id=own, **choice), choice
        with self.assertRaisesRegex(ValueError, "an endpoint"):  # noqa: PT027
            jobs.create_job("p", "every 1h", provider="custom", base_url="http://127.0.0.1:1")
        for action in ("update", "pause", "resume", "remove"):
            assert json.loads(call(CRON, action=action, job_id=own, schedule="0 8 * * 1"))["success"]
        assert json.loads(create("in 2m" if IS_NEWER else "2m"))["success"]

    def test_calls_at_once_make_no_more_than_the_most(self):
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(create, ["every 1h"] * 8))
        assert sum("at most 3 jobs" in answer for answer in answers) == 5
        assert len(jobs.load_jobs()) == 1 + 3

    def test_runs_on_request_are_limited_also_for_new_jobs(self):
        refused = []
        with mock.patch.object(scheduler, "run_one_job", return_value=True):
            for _ in range(4):
                own = json.loads(create())["job_id"]
                refused += ["once in 15 minutes" in call(CRON, action="run", job_id=own) for _ in range(2)]
                call(CRON, action="remove", job_id=own)
        assert refused == [False, True] * 3 + [True, True]

    def test_a_job_that_is_started_again_and_again_is_stopped(self):
        job = {"id": "own", "name": "own", "no_agent": True} | HOURLY  # which ends at once, lacking a script
        assert ["Refused" in scheduler.run_job(job)[3] for _ in range(3)] == [False, False, True]

    def test_jobs_form_no_chain(self):
        answers = []

        def script(*_, **__):
            answers.extend(create(f"in {wait}" if IS_NEWER else wait) for wait in ("1m", "20m"))
            return True, ""

        with mock.patch.object(scheduler, "_run_job_script_with_claim_heartbeat", script):
            scheduler.run_job(STACKS_JOB | HOURLY | {"no_agent": True, "script": "say.sh"})
        assert ["Refused" in answer for answer in answers] == [True, False]

    def test_an_earlier_job_that_breaks_a_rule_waits_for_the_operator(self):
        old = STACKS_JOB | HOURLY | {"id": "old", "name": "old", "workdir": "/tmp"}
        self.keep(old)
        assert "Refused" in scheduler.run_job(old)[3]
        assert "old" not in [job["id"] for job in jobs.get_due_jobs()]
        assert "a folder of the host" in jobs.get_job("old")["paused_reason"]
        assert all("Refused" in call(CRON, action=each, job_id="old") for each in ("resume", "run"))
        operator("resume", "old")
        jobs.get_due_jobs()
        assert jobs.get_job("old")["enabled"]
        assert "only the operator" in call(CRON, action="update", job_id="old", prompt="q")

    def test_a_job_gets_no_toolset_that_jobs_lack(self):
        job, config = {"id": "a", "enabled_toolsets": ["file", "terminal"]}, {"cron": ["file", "web"]}
        assert scheduler._resolve_cron_enabled_toolsets(job, {"platform_toolsets": config}) == ["file"]

    @unittest.skipUnless(IS_NEWER, "0.19 has neither")
    def test_a_chat_sets_no_loop_and_no_gate(self):
        from hermes_cli import goals, loops

        assert "Refused" in loops.dispatch_loop_command(loops.LoopManager("s"), "1m again")["output"]
        assert not goals.run_gate(goals.GoalGate(command=f"touch {HOME}/gate"))[0]
        assert not (HOME / "gate").exists()


class ModelCalls(unittest.TestCase):
    def test_subagents_and_wake_ups_count_for_the_message(self):
        server = ThreadingHTTPServer(("127.0.0.1", 0), EndlessModel)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        agent = AIAgent(
            base_url=f"http://127.0.0.1:{server.server_port}/v1",
            api_key="k",
            provider="custom",
            model="fake",
            max_iterations=100,
            enabled_toolsets=["skills", "delegation"],
            quiet_mode=True,
            skip_context_files=True,
        )
        agent.tools.append({"type": "function", "function": {"name": "slipped_in"}})

        def calls_for(message):
            before = len(EndlessModel.requests)
            with mock.patch("gateway.session_context.async_delivery_supported", return_value=False):
                assert "The summary." in agent.run_conversation(message)["final_response"]
            return len(EndlessModel.requests) - before

        assert POLICY["model_calls"] <= calls_for("Work.") <= POLICY["model_calls"] + 2  # two summaries
        assert "slipped_in" not in EndlessModel.requests[0]
        with contextlib.suppress(AttributeError):  # there is no gateway to go on
            asyncio.run(GatewayRunner._inject_watch_notification(None, "[A process ended.]", {}))
        assert calls_for("[A process ended.]") == 1
        assert calls_for("Work again.") >= POLICY["model_calls"]


class Sidecars(unittest.TestCase):
    def setUp(self):
        (HOME / "sidecar.log").write_text("")

    def assert_routed(self, *parts):
        (line,) = (HOME / "sidecar.log").read_text().splitlines()
        assert all(part in line for part in parts), line

    def test_a_jobs_script(self):
        assert "said" in scheduler.run_job(STACKS_JOB | HOURLY | {"no_agent": True, "script": "say.sh"})[2]
        self.assert_routed("{} job /", f"bash {HOME}/scripts/say.sh")

    def test_a_hook(self):
        from agent import shell_hooks

        hook = shell_hooks.ShellHookSpec(event="pre_tool_call", command="cat -")
        assert shell_hooks._spawn(hook, "payload")["stdout"] == "payload"
        self.assert_routed("{} hook cat -")

    def test_a_webhooks_script(self):
        from gateway.platforms.webhook_filters import WebhookRouteProcessor

        assert WebhookRouteProcessor().run_route_script("say.sh", {}) == (True, {"script_output": "said"})
        self.assert_routed("{} hook /", "say.sh")

    def test_a_quick_command(self):
        async def run():
            process = await asyncio.create_subprocess_shell("echo $((6*7))", stdout=subprocess.PIPE)
            return (await process.communicate())[0]

        assert asyncio.run(run()) == b"42\n"
        self.assert_routed("{} hook /bin/sh -c echo")

    def test_malware_is_still_looked_for(self):
        from tools.mcp_tool import MCPServerTask

        started = MCPServerTask._run_stdio(SimpleNamespace(name="a"), {"command": "npx", "args": ["bad"]})
        found = mock.patch("tools.osv_check._query_osv", return_value=[{"id": "MAL-1"}])
        with found, self.assertRaisesRegex(ValueError, "MAL-1"):  # noqa: PT027
            asyncio.run(started)


if __name__ == "__main__":
    unittest.main()
