"""A provider's line to the engine, whose address is the last argument of the provider process."""

import os
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from typing import Any

import grpc
from pulumi.runtime.proto import engine_pb2, engine_pb2_grpc


@cache
def _engine() -> Any:
    engine = engine_pb2_grpc.EngineStub(grpc.insecure_channel(sys.argv[-1], [("grpc.enable_http_proxy", 0)]))
    threading.Thread(target=_exit_with, args=[engine], daemon=True).start()
    return engine


def follow_engine() -> None:
    """From now on, this process ends when the engine does."""
    _engine()


def _exit_with(engine: Any) -> None:
    """A killed engine leaves its providers running, and with them a playbook and the host's lock."""
    while True:
        time.sleep(1)
        try:
            engine.GetRootResource(engine_pb2.GetRootResourceRequest(), timeout=30)
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.UNAVAILABLE:
                os._exit(1)


def show_progress(urn: str, message: str) -> None:
    """On the resource's own row. In a provider, `pulumi.log` only writes to stderr."""
    with suppress(grpc.RpcError):
        _engine().Log(
            engine_pb2.LogRequest(severity=engine_pb2.INFO, message=message, urn=urn, ephemeral=True)
        )


def warn(urn: str, message: str) -> None:
    with suppress(grpc.RpcError):
        _engine().Log(engine_pb2.LogRequest(severity=engine_pb2.WARNING, message=message, urn=urn))
