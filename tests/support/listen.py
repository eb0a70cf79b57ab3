"""Listens on the ports in its arguments, and on 127.0.0.53 says that public.test is 203.0.113.7."""

import socket
import sys

servers = [
    socket.create_server(("", int(port)), family=socket.AF_INET6, dualstack_ipv6=True, backlog=999)
    for port in sys.argv[1:]
]
resolver = socket.socket(type=socket.SOCK_DGRAM)
resolver.bind(("127.0.0.53", 53))
while True:
    query, asker = resolver.recvfrom(512)
    question = query[12 : query.index(0, 12) + 5]
    is_known = question == b"\6public\4test\0\0\1\0\1"
    answer = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton("203.0.113.7") if is_known else b""
    resolver.sendto(query[:2] + b"\x81\x80\0\1\0" + bytes([is_known, 0, 0, 0, 0]) + question + answer, asker)
