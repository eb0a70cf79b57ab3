"""Prints those addresses of some hosts that the firewall would refuse. Argument: HOST:PORT HOST:PORT ..."""

import json
import socket
import sys
from contextlib import suppress
from ipaddress import ip_address

# With link-local ones, the metadata services. Whoever runs a name's DNS must not be able to open them.
NEVER = ("100.100.100.200", "168.63.129.16", "192.0.0.192", "fd00:ec2:", "fd20:ce:")


def is_own(family: int, address: str) -> bool:
    with suppress(OSError), socket.socket(family) as trial:
        trial.bind((address, 0))
        return True
    return False


found = set()
for host, _, port in (word.rpartition(":") for word in sys.argv[1].split()):
    with suppress(OSError, UnicodeError):
        for family, *_, (text, *_) in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM):
            address = ip_address(text)
            may_open = text == host or not (address.is_link_local or text.startswith(NEVER))
            if may_open and (not address.is_global or is_own(family, text)):
                found.add((text, int(port)))
print(json.dumps([{"address": address, "port": port} for address, port in sorted(found)]))
