"""Runs `hermes-stacks` in a fork of a process that has already imported it.

The lab's tests run the command thousands of times, and importing is most of a short command's work. The
fast tests, the guides' tests and those that use a terminal or a signal run the real executable.
"""

import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

COMMAND = str(Path(sys.executable).parent / "hermes-stacks")


@cache
def _server():
    """Starts the process to fork from, which ends when the returned socket closes."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        return ours, subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs)


def _write(descriptor, text):
    with suppress(BrokenPipeError), open(descriptor, "w") as stream:
        stream.write(text)


def _read(descriptor):
    with open(descriptor) as stream:
        return stream.read()


def run_forked(arguments, folder, environment, stdin):
    """Does what `subprocess.run` would, with pipes for all three streams."""
    (their_input, our_input), *outputs = (os.pipe() for _ in range(4))
    theirs = [their_input, *(writer for _, writer in outputs)]
    request = json.dumps([[COMMAND, *arguments], str(folder), environment])
    socket.send_fds(_server()[0], [request.encode()], theirs)
    for descriptor in theirs:
        os.close(descriptor)
    with ThreadPoolExecutor(4) as pool:
        pool.submit(_write, our_input, stdin)
        stdout, stderr, status = pool.map(_read, (reader for reader, _ in outputs))
    return subprocess.CompletedProcess([COMMAND, *arguments], int(status), stdout, stderr)


def _fork_for_each_request():
    """Returns only in a fork, which then has the request's arguments, folder, environment and streams."""
    requests = socket.socket(fileno=os.dup(0))
    while True:
        request, descriptors, _, _ = socket.recv_fds(requests, 2**20, 4)
        if not request:
            os._exit(0)
        if not (first := os.fork()):
            break
        for descriptor in descriptors:
            os.close(descriptor)
        os.waitpid(first, 0)
    requests.close()
    if os.fork():  # so that the server need not wait for the command
        os._exit(0)
    *streams, status = descriptors
    if command := os.fork():
        for descriptor in streams:
            os.close(descriptor)
        os.write(status, b"%d" % os.waitstatus_to_exitcode(os.waitpid(command, 0)[1]))
        os._exit(0)
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
    for descriptor in descriptors:
        os.close(descriptor)
    sys.argv, folder, environment = json.loads(request)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)


if __name__ == "__main__":
    from hermes_stacks.cli.main import main
    from hermes_stacks.spec.stack import Stack

    Stack.model_rebuild(force=True)
    _fork_for_each_request()
    main()
