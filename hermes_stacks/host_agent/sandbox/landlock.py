"""Closes the host's abstract sockets, such as an X11 display's, which come with its network."""

import ctypes
import os
import struct

_CREATE_RULESET, _RESTRICT_SELF, _SCOPE_ABSTRACT_UNIX_SOCKET = 444, 446, 1


def close_abstract_sockets() -> None:
    """Cuts this process and its children off from the host's abstract sockets.

    Before Linux 6.12 it does nothing, and the proof says so.
    """
    libc, rules = ctypes.CDLL(None), struct.pack("QQQ", 0, 0, _SCOPE_ABSTRACT_UNIX_SOCKET)
    if (ruleset := libc.syscall(_CREATE_RULESET, rules, ctypes.c_size_t(len(rules)), 0)) >= 0:
        libc.syscall(_RESTRICT_SELF, ruleset, 0)
        os.close(ruleset)
