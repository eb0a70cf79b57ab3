"""Calls to Modal through the message types and stubs that its SDK ships.

The `modal` package itself is never imported. It reads ~/.modal.toml and MODAL_* into process-wide state,
retries a dead address for a minute and a throttle for ever, and has no public call for a token's expiry.
"""

import platform
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any

from hermes_stacks.clouds.errors import CloudError, RefusedError, SetupError, ThrottledError, UnreachableError
from hermes_stacks.clouds.retries import Options, with_retries
from hermes_stacks.clouds.settings import endpoint, is_loopback, required

ENDPOINT_VARIABLE = "MODAL_SERVER_URL"
_TRANSIENT = {"UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED", "INTERNAL", "UNKNOWN"}


class DeniedError(RefusedError):
    """The token is valid, but not for this."""


class ModalRpc:
    def __init__(self, credentials: Mapping[str, str], options: Options) -> None:
        token_id = required(credentials, "MODAL_TOKEN_ID")
        token_secret = required(credentials, "MODAL_TOKEN_SECRET")
        if token_id.startswith("as-") or token_secret.startswith("ak-"):
            raise SetupError("MODAL_TOKEN_ID begins with ak- and MODAL_TOKEN_SECRET with as-; swap them.")
        self._url = endpoint(credentials, ENDPOINT_VARIABLE, "https://api.modal.com")
        self._options = options
        try:
            version = import_module("modal_version").__version__
            self.messages: Any = import_module("modal_proto.api_pb2")
            self._stubs: Any = import_module("modal_proto.api_pb2_grpc")
            self._grpc: Any = import_module("grpc")
            self._empty: Any = import_module("google.protobuf.empty_pb2").Empty
            self._decode_error: Any = import_module("google.protobuf.message").DecodeError
        except ImportError:
            raise SetupError("Modal's SDK is missing; install the extra hermes-stacks[modal].") from None
        self._metadata = (
            ("x-modal-client-type", str(self.messages.CLIENT_TYPE_CLIENT)),
            ("x-modal-client-version", version),
            ("x-modal-python-version", platform.python_version()),
            ("x-modal-host", self._url.host),
            ("x-modal-token-id", token_id),
            ("x-modal-token-secret", token_secret),
        )

    def find(self, method: str, **fields: object) -> Any | None:
        """Calls a method and returns its answer, or None when Modal does not have what was asked about."""
        request = getattr(self.messages, f"{method}Request", self._empty)(**fields)
        return with_retries(lambda: self._call_once(method, request), self._options)

    def get(self, method: str, **fields: object) -> Any:
        answer = self.find(method, **fields)
        if answer is None:
            raise self._unexpected(method, "NOT_FOUND")
        return answer

    def _call_once(self, method: str, request: object) -> Any | None:
        with self._connect() as channel:
            call = getattr(self._stubs.ModalClientStub(channel), method)
            try:
                return call(request, metadata=self._metadata, timeout=self._options.timeout)
            except self._grpc.RpcError as error:
                status, wait = error.code().name, self._requested_wait(error)
        if status == "NOT_FOUND":
            return None
        raise self._failure(method, status, wait)

    def _connect(self) -> Any:
        secure = self._url.scheme == "https"
        host = f"[{self._url.host}]" if ":" in self._url.host else self._url.host
        target = f"dns:///{host}:{self._url.port or (443 if secure else 80)}"
        options = [
            # A proxy would carry a loopback request, token and all, off this machine in the clear.
            ("grpc.enable_http_proxy", int(not is_loopback(self._url))),
            # Otherwise a retry inherits the failed connection's own back-off and is never sent.
            ("grpc.use_local_subchannel_pool", 1),
        ]
        if secure:
            return self._grpc.secure_channel(target, self._grpc.ssl_channel_credentials(), options)
        return self._grpc.insecure_channel(target, options)

    def _requested_wait(self, error: Any) -> float | None:
        policy = self.messages.RPCRetryPolicy()
        details = dict(error.trailing_metadata() or ()).get("grpc-status-details-bin", b"")
        with suppress(self._decode_error):
            if any(detail.Unpack(policy) for detail in self.messages.RPCStatus.FromString(details).details):
                return float(policy.retry_after_secs)
        return None

    def _failure(self, method: str, status: str, wait: float | None) -> CloudError:
        if status == "UNAUTHENTICATED":
            return RefusedError(
                "Modal refused MODAL_TOKEN_ID and MODAL_TOKEN_SECRET as wrong, expired or revoked; "
                "set both from a new token."
            )
        if status == "PERMISSION_DENIED":
            return DeniedError("Modal denied this token access; make it a contributor in the environment.")
        if status == "RESOURCE_EXHAUSTED" or wait is not None:
            return ThrottledError.by("Modal", wait)
        if status in _TRANSIENT:
            return UnreachableError.at("Modal", self._url.host, status)
        return self._unexpected(method, status)

    def _unexpected(self, method: str, status: str) -> CloudError:
        return CloudError(
            f"Modal at {self._url.host} gave an unexpected answer ({status} to {method}); "
            "check the address and the workspace's standing, then upgrade the modal package."
        )
