"""Stands in for a guard behind Hermes's wall. It has the supervisor run the real one outside.

A request is its length in eight bytes, and then words that end in a null character: two variables, the
guard's name and its arguments. The three standard streams go with it. The answer is the exit status.
"""

import _socket  # `socket` takes as long to load as the rest of this takes to run
import os
import sys

SUPERVISOR = "/run/hermes-stacks/supervisor"
PASSED_ON = ("HERMES_STACKS_SCRATCH", "HERMES_STACKS_VARIABLES")


def main() -> None:
    words = [*(os.environ.get(name, "") for name in PASSED_ON), os.path.basename(sys.argv[0]), *sys.argv[1:]]
    request = b"".join(os.fsencode(word) + b"\0" for word in words)
    streams = b"".join(number.to_bytes(4, sys.byteorder) for number in range(3))
    line = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    line.connect(SUPERVISOR)
    line.sendmsg([len(request).to_bytes(8, "big")], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
    line.sendall(request)
    os._exit(int(line.recv(8) or 125))
