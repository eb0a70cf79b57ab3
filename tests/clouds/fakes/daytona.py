"""Daytona's API, with enough of a sandbox for real Hermes to work in."""

import json
import uuid
from datetime import timedelta
from http import HTTPStatus

from .daytona_toolbox import Toolbox
from .rest import Reply, RestFake

_WRITE, _DELETE = "write:sandboxes", "delete:sandboxes"
_MOST_CORES = 4
_TIMES = {"createdAt": "2026-01-01T00:00:00.000Z", "updatedAt": "2026-01-01T00:00:00.000Z"}


class FakeDaytona(RestFake):
    """With `also_on`, it serves that address too, and `host_environment` points a lab host's Hermes there.

    names_organization  False imitates older servers, whose keys do not say where they belong
    busy_deletes        how many of the next deletes meet a sandbox in the middle of a change
    """

    backend = "daytona"
    token_prefix = "dtn_"

    def __init__(self, also_on=None):
        super().__init__()
        self.names_organization = True
        self.busy_deletes = 0
        self._also_on = also_on

    def credentials(self, case="valid"):
        return {"DAYTONA_API_KEY": self.tokens[case]}

    @property
    def live_sandboxes(self):
        return {id_ for id_, box in self.sandboxes.items() if box["state"] != "destroyed"}

    def add_sandbox(self, task_id="default", *, age=timedelta(), case="valid", **fields):
        id_ = str(uuid.uuid4())
        self.sandboxes[id_] = {
            "id": id_,
            "organizationId": _organization(case),
            "name": f"hermes-{task_id}",
            "labels": {"hermes_task_id": task_id},
            "state": "started",
            "createdAt": self._creation_time(age).isoformat(),
            "user": "daytona",
            "env": {},
            "public": False,
            "networkBlockAll": False,
            "target": "us",
            "cpu": 1,
            "gpu": 0,
            "memory": 1,
            "disk": 3,
            **fields,
        }
        return id_

    def _start(self, cleanup):
        self._toolbox = cleanup.enter_context(Toolbox())
        url = self._listen(cleanup, "127.0.0.1")
        self.environment = {"DAYTONA_API_URL": f"{url}/api"}
        host_url = self._listen(cleanup, self._also_on) if self._also_on else url
        self.host_environment = {"DAYTONA_API_URL": f"{host_url}/api"}

    def _routes(self):
        return {
            "GET /api/api-keys/current": self._current_key,
            "GET /api/regions": self._regions,
            "GET /api/sandbox": self._list_by_cursor,
            "GET /api/sandbox/paginated": self._list_by_page,
            "POST /api/sandbox": self._create,
            "GET /api/sandbox/([^/]+)": self._on_sandbox(None, lambda call, box: Reply(_shown(call, box))),
            "DELETE /api/sandbox/([^/]+)": self._on_sandbox(_DELETE, self._delete),
            "POST /api/sandbox/([^/]+)/(start|stop)": self._on_sandbox(_WRITE, self._switch),
            "POST /toolbox/([^/]+)/(.+)": self._on_sandbox(None, self._use_toolbox),
        }

    def _current_key(self, call):
        expiry = self.expiry(call.case)
        key = {
            "name": call.case,
            "value": f"{call.token[:3]}********************{call.token[-3:]}",
            "permissions": _permissions(call.case),
            "userId": f"owner-of-{_organization(call.case)}",
            "createdAt": _TIMES["createdAt"],
            "lastUsedAt": None,
            "expiresAt": expiry and expiry.isoformat(),
        }
        return Reply(key | ({"organizationId": _organization(call.case)} if self.names_organization else {}))

    def _regions(self, call):
        return Reply([{"id": name, "name": name, "regionType": "shared", **_TIMES} for name in ("us", "eu")])

    def _list_by_cursor(self, call):
        boxes, start = self._visible(call), int(call.query.get("cursor", 0))
        end = start + min(int(call.query.get("limit", 100)), self.page_size)
        items = [_shown(call, box) for box in boxes[start:end]]
        return Reply({"items": items, "nextCursor": str(end) if end < len(boxes) else None})

    def _list_by_page(self, call):
        labels = json.loads(call.query.get("labels", "null")) or {}
        boxes = [_shown(call, box) for box in self._visible(call) if labels.items() <= box["labels"].items()]
        page, size = int(call.query.get("page", 1)), min(int(call.query.get("limit", 100)), self.page_size)
        items = boxes[(page - 1) * size : page * size]
        return Reply(
            {"items": items, "total": len(boxes), "page": page, "totalPages": -(-len(boxes) // size)}
        )

    def _create(self, call):
        wanted = json.loads(call.body)
        if _WRITE not in _permissions(call.case):
            return self._error(call, 403, "Access denied")
        if any(box["name"] == wanted.get("name") for box in self._visible(call)):
            return self._error(call, 409, "A sandbox with this name already exists")
        if wanted.get("cpu", 1) > _MOST_CORES:
            return self._error(call, 400, "CPU request exceeds the maximum")
        kept = {
            key: wanted[key] for key in ("name", "labels", "target", "cpu", "memory", "disk") if key in wanted
        }
        if "buildInfo" in wanted:
            kept["buildInfo"] = wanted["buildInfo"] | _TIMES | {"snapshotRef": "built"}
        return Reply(_shown(call, self.sandboxes[self.add_sandbox(case=call.case, **kept)]))

    def _delete(self, call, box):
        if self.busy_deletes or box["state"] == "destroying":
            self.busy_deletes = max(self.busy_deletes - 1, 0)
            return self._error(call, 409, "Sandbox state change in progress")
        box["state"] = "destroyed"
        return Reply(_shown(call, box))

    def _switch(self, call, box, action):
        box["state"] = {"start": "started", "stop": "stopped"}[action]
        return Reply(_shown(call, box))

    def _use_toolbox(self, call, box, action):
        if box["state"] != "started":
            return self._error(call, 400, "Sandbox is not running")
        return self._toolbox.answer(box["id"], action, call) or self._error(call, 404, "No such tool")

    def _on_sandbox(self, permission, handler):
        def find_then_handle(call, id_or_name, *rest):
            if permission and permission not in _permissions(call.case):
                return self._error(call, 403, "Access denied")
            box = next((box for box in self._visible(call) if id_or_name in {box["id"], box["name"]}), None)
            return handler(call, box, *rest) if box else self._error(call, 404, "Sandbox not found")

        return find_then_handle

    def _visible(self, call):
        boxes = [box for box in list(self.sandboxes.values()) if box["state"] != "destroyed"]
        return [box for box in boxes if box["organizationId"] == _organization(call.case)]

    def _refuse(self, call):
        return self._error(call, 401, "Invalid credentials")

    def _error(self, call, status, message):
        body = {"path": call.path, "timestamp": self._started.isoformat(), "statusCode": status}
        return Reply(
            body | {"error": HTTPStatus(status).phrase, "message": f"{message}: {call.token}"}, status
        )


def _organization(case):
    return "org-neighbour" if case == "neighbour" else "org-acme"


def _permissions(case):
    return ["write:snapshots"] if case == "under_scoped" else [_WRITE, _DELETE]


def _shown(call, box):
    return box | {"toolboxProxyUrl": f"http://{call.headers['host']}/toolbox"}
