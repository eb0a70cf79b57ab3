"""Runs mitmproxy with the broker's addon, under the broker's own Python. Arguments: its two folders.

It has only the addons that any proxy needs. So it logs no address, keeps no flow and runs no script.
"""

from __future__ import annotations

import asyncio
import gc
import importlib.util
import os
import socket
import sys
import tempfile
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.broker import records
from hermes_stacks.host_agent.broker.addon import Broker, Settings
from hermes_stacks.host_agent.broker.ledger import Ledger
from hermes_stacks.host_agent.launcher.authorities import host_bundle

_ADDED_AUTHORITIES = "/etc/ssl/certs"  # OpenSSL looks there each time, and reads a bundle only once


class _Readiness:
    def __init__(self, server: Any, listeners: int) -> None:
        self._server, self._listeners = server, listeners

    def running(self) -> None:
        if sum(each.is_running for each in self._server.servers) != self._listeners:
            print("The broker's ports are taken.", flush=True)
            os._exit(1)
        gc.freeze()
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            systemd.sendto(b"READY=1", os.environ["NOTIFY_SOCKET"].replace("@", "\0", 1))


def _skip_other_addons() -> None:
    """Has `mitmproxy.addons` import none of its modules by itself. With Flask and LDAP, they take 13 MiB."""
    if spec := importlib.util.find_spec("mitmproxy.addons"):
        sys.modules.setdefault(spec.name, importlib.util.module_from_spec(spec))


async def _serve(given: Path, state: Path) -> None:
    _skip_other_addons()
    from mitmproxy import master, options
    from mitmproxy.addons import core, disable_h2c, next_layer, proxyserver, tlsconfig

    settings, certificate = Settings(given / records.SETTINGS), given / records.CERTIFICATE
    address, routes = settings["address"], settings["routes"]
    modes = [f"regular@{address}:{records.PORT}"]
    modes += [f"reverse:{route.url}@{address}:{route.listener}" for route in routes if route.listener]
    if any(route.is_model for route in routes):
        import genai_prices.data  # noqa: F401  # now, and not during the first call
    # mitmproxy would make an authority of its own. It needs none, since one certificate has all the names.
    Path(own := tempfile.mkdtemp(), "mitmproxy-ca.pem").symlink_to(certificate)
    proxy, server = master.Master(options.Options(confdir=own)), proxyserver.Proxyserver()
    proxy.addons.add(
        core.Core(), disable_h2c.DisableH2C(), server, next_layer.NextLayer(), tlsconfig.TlsConfig()
    )
    proxy.addons.add(Broker(settings, Ledger(state)), _Readiness(server, len(modes)))
    proxy.options.update(
        mode=modes,
        certs=[f"*={certificate}"],
        connection_strategy="lazy",
        http2=False,  # whose streams mitmproxy buffers without a limit
        http3=False,
        rawtcp=False,
        tcp_timeout=3600,  # a model may think for long
        ssl_verify_upstream_trusted_ca=host_bundle(),
        ssl_verify_upstream_trusted_confdir=_ADDED_AUTHORITIES,
    )
    await proxy.run()


def main() -> None:
    asyncio.run(_serve(Path(sys.argv[1]), Path(sys.argv[2])))
