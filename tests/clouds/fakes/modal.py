"""Modal's gRPC API: tokens, environments, listing and removal. It runs no commands."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

import grpc
from google.protobuf import json_format, message_factory
from modal_proto import api_pb2 as api

from .base import Fake, Request

_SERVICE = api.DESCRIPTOR.services_by_name["ModalClient"]
_MISHAPS = {
    "unreachable": grpc.StatusCode.UNAVAILABLE,
    "failing": grpc.StatusCode.UNAVAILABLE,
    "throttled": grpc.StatusCode.RESOURCE_EXHAUSTED,
    "refused": grpc.StatusCode.UNAUTHENTICATED,
}


class FakeModal(Fake):
    """A workspace with the environments `main` (the default), `acme` and `neighbour`.

    tells_roles  False leaves a token's role in an environment unsaid
    denied       the names of RPCs that answer PERMISSION_DENIED
    """

    backend = "modal"
    token_prefix = "as-"

    def __init__(self):
        super().__init__()
        self.tells_roles = True
        self.denied = set()
        self.live_snapshots = set()
        self._apps = set()

    def credentials(self, case="valid"):
        return {
            "MODAL_TOKEN_ID": f"ak-{case}",
            "MODAL_TOKEN_SECRET": self.tokens[case],
            "MODAL_ENVIRONMENT": _environment(case),
        }

    @property
    def live_sandboxes(self):
        return {id_ for id_, box in self.sandboxes.items() if box["running"]}

    def add_sandbox(self, *, age=timedelta(), case="valid", environment=None):
        id_, app = f"sb-{secrets.token_hex(11)}", f"ap-{environment or _environment(case)}"
        self._apps.add(app)
        self.sandboxes[id_] = {"app": app, "created": self._creation_time(age).timestamp(), "running": True}
        return id_

    def add_snapshot(self):
        id_ = f"im-{secrets.token_hex(11)}"
        self.live_snapshots.add(id_)
        return id_

    def _start(self, cleanup):
        answers = {
            "ClientHello": lambda case, request: {},
            "TokenInfoGet": self._token,
            "EnvironmentList": self._environments,
            "AppGetOrCreate": self._app,
            "SandboxList": self._list,
            "SandboxWait": self._wait,
            "SandboxTerminate": self._terminate,
            "ImageFromId": self._image,
            "ImageDelete": self._delete_image,
        }
        handlers = {
            name: grpc.unary_unary_rpc_method_handler(
                partial(self._serve, _SERVICE.methods_by_name[name], answer)
            )
            for name, answer in answers.items()
        }
        server = grpc.server(cleanup.enter_context(ThreadPoolExecutor(4)), options=[("grpc.so_reuseport", 0)])
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(_SERVICE.full_name, handlers)])
        self.environment = {"MODAL_SERVER_URL": f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"}
        server.start()
        cleanup.callback(lambda: server.stop(None).wait())

    def _serve(self, method, answer, data, context):
        request = message_factory.GetMessageClass(method.input_type).FromString(data)
        headers = dict(context.invocation_metadata())
        secret = headers.get("x-modal-token-secret")
        case = self._case_of(secret)
        case = case if headers.get("x-modal-token-id") == f"ak-{case}" else "invalid"
        arguments = json_format.MessageToDict(request)
        writes = method.name in {"SandboxTerminate", "ImageDelete"} or "objectCreationType" in arguments
        mishap, wait = self._receive(Request(method.name, case, writes, arguments, headers))
        if mishap == "throttled":
            status = api.RPCStatus(code=_MISHAPS[mishap].value[0])
            status.details.add().Pack(api.RPCRetryPolicy(retry_after_secs=wait), "type.modal.com/")
            context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
        if mishap:
            context.abort(_MISHAPS[mishap], f"{mishap}: {secret}")
        if method.name in self.denied or (writes and case == "under_scoped"):
            context.abort(grpc.StatusCode.PERMISSION_DENIED, f"denied: {secret}")
        fields = answer(case, request)
        if fields is None:
            context.abort(grpc.StatusCode.NOT_FOUND, f"not found: {secret}")
        return message_factory.GetMessageClass(method.output_type)(**fields).SerializeToString()

    def _token(self, case, request):
        token = {"token_id": f"ak-{case}", "workspace_id": "ac-agency", "workspace_name": "agency"}
        return token | {"expires_at": self.expiry(case)}

    def _environments(self, case, request):
        role = api.ENVIRONMENT_ROLE_VIEWER if case == "under_scoped" else api.ENVIRONMENT_ROLE_CONTRIBUTOR
        told = {"effective_role": role} if self.tells_roles else {}
        return {"items": [{"name": n, "default": n == "main", **told} for n in ("main", "acme", "neighbour")]}

    def _app(self, case, request):
        app = f"ap-{request.environment_name or 'main'}"
        if request.object_creation_type == api.OBJECT_CREATION_TYPE_CREATE_IF_MISSING:
            self._apps.add(app)
        return {"app_id": app} if request.app_name == "hermes-agent" and app in self._apps else None

    def _list(self, case, request):
        before = request.before_timestamp or float("inf")
        found = [
            {"id": id_, "app_id": box["app"], "created_at": box["created"]}
            for id_, box in self.sandboxes.items()
            if box["running"] and box["app"] == request.app_id and box["created"] < before
        ]
        return {"sandboxes": sorted(found, key=lambda box: -box["created_at"])[: self.page_size]}

    def _wait(self, case, request):
        if request.sandbox_id not in self.sandboxes:
            return None
        running = request.sandbox_id in self.live_sandboxes
        return {} if running else {"result": {"status": api.GenericResult.GENERIC_STATUS_TERMINATED}}

    def _terminate(self, case, request):
        if request.sandbox_id not in self.sandboxes:
            return None
        self.sandboxes[request.sandbox_id]["running"] = False
        return {}

    def _image(self, case, request):
        return {"image_id": request.image_id} if request.image_id in self.live_snapshots else None

    def _delete_image(self, case, request):
        if request.image_id not in self.live_snapshots:
            return None
        self.live_snapshots.remove(request.image_id)
        return {}


def _environment(case):
    return "neighbour" if case == "neighbour" else "acme"
