"""Imports what the operator's programs need, and then runs each client's program in a fork."""

import gc
import importlib
import marshal
import os
import runpy
import select
import signal
import socket
import sys
import tempfile
from contextlib import suppress

from pydantic import BaseModel

PRELOADED = (
    *("hermes_stacks.cli.main", "hermes_stacks.resources.component", "hermes_stacks.proof.child"),
    *("hermes_stacks.hosts.runner", "pulumi.dynamic", "testinfra", "genai_prices"),
)


def build_models(base):
    for model in base.__subclasses__():
        if model.__module__.startswith("hermes_stacks."):
            model.model_rebuild()
            build_models(model)


def preload():
    for name in PRELOADED:
        importlib.import_module(name)
    build_models(BaseModel)
    del sys.modules["hermes_stacks.hosts.runner"]  # it is run with -m
    gc.freeze()


def next_client(path):
    """Returns a connection in a fork for each client. The server itself ends when its input does."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(path)
        listener.listen()
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        print("ready")
        while select.select([listener, 0], [], [])[0] == [listener]:
            client = listener.accept()[0]
            if not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return client
            client.close()
    os._exit(0)


def report_end(program, client):
    """Tells the client how the program ended. If the client is killed first, so is the program."""
    if client in select.select([os.pidfd_open(program), client], [], [])[0]:
        os.killpg(program, signal.SIGKILL)
    with suppress(BrokenPipeError):
        client.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(program, 0)[1]))
    os._exit(0)


def take_place_of(client):
    """Returns Python's arguments, in a fork that has the client's folder, environment and streams."""
    request, streams, _, _ = socket.recv_fds(client, 2**20, 3)
    if program := os.fork():
        for stream in streams:
            os.close(stream)
        report_end(program, client)
    os.setpgid(0, 0)
    client.close()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    arguments, folder, environment = marshal.loads(request)
    os.chdir(folder)
    wants_other_code = environment.get("PYTHONPATH") not in (None, os.environ.get("PYTHONPATH"))
    if wants_other_code or arguments == ["--version"]:
        os.execve(sys.executable, [sys.executable, *arguments], environment)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    return arguments


def run(arguments):
    match arguments:
        case ["-u" | "-B" | "-P", *rest]:
            run(rest)
        case ["-c", code, *rest]:
            sys.argv = ["-c", *rest]
            exec(code, {"__name__": "__main__"})
        case ["-m", *rest]:
            sys.argv = rest
            runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
        case [path, *_]:
            sys.argv = arguments
            runpy.run_path(path, run_name="__main__")


if __name__ == "__main__":
    programs = sys.argv[1]
    preload()
    wanted = take_place_of(next_client(f"{programs}/socket"))
    sys.executable = f"{programs}/python"
    run(wanted)
