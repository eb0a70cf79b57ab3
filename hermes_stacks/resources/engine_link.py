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
    return engine_pb2_grpc.EngineStub(grpc.insecure_channel(sys.argv[-1], [("grpc.enable_http_proxy", 0)]))


@cache
def follow_engine() -> None:
    """Makes this process end when the engine does. Otherwise it would keep a playbook and the host's lock."""
    threading.Thread(target=_exit_when_orphaned, daemon=True).start()


def _exit_when_orphaned() -> None:
    """Waits for the engine's process to end, and then exits.

    The engine's port is no sign that it is alive, since another program can take that.
    """
    import psutil  # slow to import, so not in the thread that the engine waits for

    parent = psutil.Process(os.getppid())
    started = parent if "pulumi-resource-" in " ".join(parent.cmdline()[:2]) else psutil.Process()
    with suppress(psutil.NoSuchProcess):
        engine = started.ppid()
        while started.ppid() == engine:
            time.sleep(0.5)
    os._exit(1)


def show_progress(urn: str, message: str) -> None:
    """Shows a message on the resource's own row. In a provider, `pulumi.log` only writes to stderr."""
    follow_engine()
    with suppress(grpc.RpcError):
        _engine().Log(
            engine_pb2.LogRequest(severity=engine_pb2.INFO, message=message, urn=urn, ephemeral=True)
        )


def warn(urn: str, message: str) -> None:
    with suppress(grpc.RpcError):
        _engine().Log(engine_pb2.LogRequest(severity=engine_pb2.WARNING, message=message, urn=urn))
