"""Vercel's API: listing and removal, a project and the current token. It runs no commands."""

import secrets
from datetime import timedelta

from .rest import Reply, RestFake

_TEAM = "team_acme"


class FakeVercel(RestFake):
    """`project_tokens` makes every token one that may not read user-level resources, such as its expiry."""

    backend = "vercel_sandbox"
    token_prefix = "vcp_"

    def __init__(self):
        super().__init__()
        self.project_tokens = False
        self.snapshots = {}
        self._project_of = {}

    def credentials(self, case="valid"):
        return {
            "VERCEL_TOKEN": self.tokens[case],
            "VERCEL_PROJECT_ID": _project(case),
            "VERCEL_TEAM_ID": _TEAM,
        }

    @property
    def live_sandboxes(self):
        return {id_ for id_, box in self.sandboxes.items() if box["status"] == "running"}

    @property
    def live_snapshots(self):
        return {id_ for id_, snapshot in self.snapshots.items() if snapshot["status"] == "created"}

    def add_sandbox(self, *, age=timedelta(), case="valid", status="running", restored_from=None):
        box = self._new("sbx", age, case) | {"status": status, "sourceSnapshotId": restored_from}
        box |= {"memory": 2048, "vcpus": 1, "runtime": "node24", "timeout": 300_000, "cwd": "/vercel/sandbox"}
        self.sandboxes[box["id"]] = box | {"requestedAt": box["createdAt"]}
        return box["id"]

    def add_snapshot(self, *, age=timedelta(), case="valid", parent=None):
        """As Hermes makes one: of a sandbox, now stopped, that was restored from the previous snapshot."""
        source = self.add_sandbox(age=age, case=case, status="stopped", restored_from=parent)
        snapshot = self._new("snap", age, case) | {"status": "created", "sizeBytes": 300 * 2**20}
        self.snapshots[snapshot["id"]] = snapshot | {"sourceSandboxId": source}
        return snapshot["id"]

    def _new(self, prefix, age, case):
        id_, created = f"{prefix}_{secrets.token_hex(12)}", _milliseconds(self._creation_time(age))
        self._project_of[id_] = _project(case)
        return {"id": id_, "region": "iad1", "createdAt": created, "updatedAt": created}

    def _start(self, cleanup):
        self.environment = {"HERMES_STACKS_VERCEL_API_URL": self._listen(cleanup, "127.0.0.1")}

    def _routes(self):
        team_routes = {
            "GET /v9/projects/([^/]+)": self._get_project,
            "GET /v1/sandboxes": lambda call: self._list(call, "sandboxes"),
            "GET /v1/sandboxes/snapshots": lambda call: self._list(call, "snapshots"),
            "GET /v1/sandboxes/(sbx_[^/]+)": lambda call, id_: self._one(call, self.sandboxes, id_),
            "GET /v1/sandboxes/snapshots/([^/]+)": lambda call, id_: self._one(call, self.snapshots, id_),
            "POST /v1/sandboxes/([^/]+)/stop": lambda call, id_: self._one(
                call, self.sandboxes, id_, "stopped"
            ),
            "DELETE /v1/sandboxes/snapshots/([^/]+)": lambda call, id_: self._one(
                call, self.snapshots, id_, "deleted"
            ),
        }
        guarded = {pattern: self._in_team(handler) for pattern, handler in team_routes.items()}
        return guarded | {"GET /v5/user/tokens/current": self._current_token}

    def _in_team(self, handler):
        def check_then_handle(call, *arguments):
            if call.case == "under_scoped" or call.query.get("teamId") != _TEAM:
                return self._error(call, 403, "Not authorized")
            return handler(call, *arguments)

        return check_then_handle

    def _current_token(self, call):
        if self.project_tokens:
            return self._error(call, 403, "Not authorized")
        token = {
            "id": call.case,
            "name": call.case,
            "type": "token",
            "createdAt": _milliseconds(self._started),
        }
        expiry = self.expiry(call.case)
        return Reply({"token": token | ({"expiresAt": _milliseconds(expiry)} if expiry else {})})

    def _get_project(self, call, project):
        if project != _project(call.case):
            return self._error(call, 404, "Project not found")
        return Reply({"id": project, "name": project.removeprefix("prj_"), "accountId": _TEAM})

    def _list(self, call, kind):
        project, until = call.query.get("project"), float(call.query.get("until", "inf"))
        if project != _project(call.case):
            return self._error(call, 404, "Project not found")
        things = [thing for id_, thing in getattr(self, kind).items() if self._project_of[id_] == project]
        things = sorted((t for t in things if t["createdAt"] <= until), key=lambda t: -t["createdAt"])
        page = things[: min(int(call.query.get("limit", 20)), self.page_size)]
        following = page[-1]["createdAt"] if len(page) < len(things) else None
        return Reply({kind: page, "pagination": {"count": len(page), "next": following, "prev": None}})

    def _one(self, call, things, id_, new_status=None):
        if id_ not in things or self._project_of[id_] != _project(call.case):
            return self._error(call, 404, "Not found")
        thing = things[id_]
        if thing["status"] == new_status:
            return self._error(call, 400, f"Already {new_status}")  # Not documented; the least helpful guess.
        thing["status"] = new_status or thing["status"]
        return Reply({"sandbox": thing, "routes": []} if things is self.sandboxes else {"snapshot": thing})

    def _refuse(self, call):
        return self._error(call, 403, "Not authorized", invalidToken=True)

    def _error(self, call, status, message, **flags):
        code = {403: "forbidden", 404: "not_found", 429: "rate_limited"}.get(status, "error")
        return Reply({"error": {"code": code, "message": f"{message}: {call.token}", **flags}}, status)


def _project(case):
    return "prj_neighbour" if case == "neighbour" else "prj_acme"


def _milliseconds(moment):
    return int(moment.timestamp() * 1000)
