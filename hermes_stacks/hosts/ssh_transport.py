"""Commands over Fabric. A host is trusted by its key or not at all."""

import logging
import shlex
import socket
import threading
from collections.abc import Sequence
from typing import IO, cast

import fabric
import paramiko

from hermes_stacks.errors import StackError
from hermes_stacks.hosts.openssh import route_to, trusted_keys
from hermes_stacks.spec.host import Host

logging.getLogger("paramiko").addHandler(logging.NullHandler())  # it logs tracebacks of what it also raises
_MAX_SESSIONS = 8  # sshd allows ten on one connection


class RemoteProcess:
    def __init__(self, channel: paramiko.Channel, slot: threading.Semaphore) -> None:
        self._channel, self._slot = channel, slot
        self.stdin = cast(IO[bytes], channel.makefile_stdin("wb"))
        self.stdout = cast(IO[bytes], channel.makefile("rb"))
        self.stderr = cast(IO[bytes], channel.makefile_stderr("rb"))

    def wait(self) -> int:
        status = self._channel.recv_exit_status()
        self._channel.close()
        self._slot.release()
        return status


class SshTransport:
    def __init__(self, host: Host) -> None:
        route = route_to(host)
        keys = trusted_keys(host, route)
        if not keys:
            raise StackError(
                f"The host key of {host} is not known. Check its fingerprint, then connect once with ssh "
                "or put the key in the stack as `host_key`."
            )
        self._slots = threading.Semaphore(_MAX_SESSIONS)
        self._fabric = fabric.Connection(
            route.hostname,
            user=route.user,
            port=route.port,
            gateway=route.proxy_command,
            config=fabric.Config(ssh_config=paramiko.SSHConfig(), lazy=True),
            connect_timeout=15,
            connect_kwargs={"key_filename": route.identity_files, "look_for_keys": False},
        )
        client = self._fabric.client
        client.set_missing_host_key_policy(paramiko.RejectPolicy())
        name = route.hostname if route.port == 22 else f"[{route.hostname}]:{route.port}"
        try:
            for key in keys:
                if entry := paramiko.hostkeys.HostKeyEntry.from_line(f"{name} {key}"):
                    client.get_host_keys().add(name, entry.key.get_name(), entry.key)
            self._fabric.open()
        except (paramiko.BadHostKeyException, paramiko.hostkeys.InvalidHostKey):
            raise StackError(
                f"The host key of {host} is not the one on record, so nothing was sent. If you replaced "
                "the key yourself, update known_hosts or `host_key`."
            ) from None
        except paramiko.AuthenticationException:
            raise StackError(
                f"{host} refused the login {route.user}. Check `user` and `key_file`, or load the key "
                "into ssh-agent."
            ) from None
        except (paramiko.SSHException, OSError, EOFError, ValueError) as error:
            raise StackError(f"Cannot reach {host} ({route.hostname}:{route.port}): {error}") from None
        transport = self._fabric.transport
        transport.set_keepalive(10)
        if isinstance(transport.sock, socket.socket):
            transport.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if hasattr(socket, "TCP_USER_TIMEOUT"):  # so that an unanswered keepalive ends the connection
                transport.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 45_000)

    @property
    def is_open(self) -> bool:
        return bool(self._fabric.is_connected)

    def spawn(self, command: Sequence[str]) -> RemoteProcess:
        self._slots.acquire()
        try:
            channel = self._fabric.transport.open_session(timeout=30)
            channel.exec_command(shlex.join(command))
        except (paramiko.SSHException, EOFError) as error:
            self._slots.release()
            raise ConnectionError(error) from None
        return RemoteProcess(channel, self._slots)
