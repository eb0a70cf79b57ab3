"""Hands its arguments, folder, environment and streams to the server, and ends as the program does."""

import _socket  # `socket` takes longer to import than Python does to start
import marshal
import os
import sys

server = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
server.connect(os.path.join(os.path.dirname(__file__), "socket"))
streams = b"".join(number.to_bytes(4, sys.byteorder) for number in range(3))
request = marshal.dumps((sys.argv[1:], os.getcwd(), dict(os.environ)))
server.sendmsg([request], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
for number in range(3):
    os.close(number)
if (status := int(server.recv(16))) < 0:
    os.kill(os.getpid(), -status)
sys.exit(status)
