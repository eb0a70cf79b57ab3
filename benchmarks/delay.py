"""A TCP relay that delays each direction, since not every kernel has netem."""

import asyncio
import threading
from contextlib import suppress


class Relay:
    """`round_trip` may change between connections."""

    def __init__(self, address: str, port: int) -> None:
        self.round_trip = 0.0
        self._far = address, port
        self._loop = asyncio.new_event_loop()
        server = self._loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0))
        self.port: int = server.sockets[0].getsockname()[1]
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    async def _carry(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while data := await source.read(65536):
                self._loop.call_later(self.round_trip / 2, sink.write, data)
        self._loop.call_later(self.round_trip / 2 + 0.01, sink.close)

    async def _serve(self, near_reader: asyncio.StreamReader, near_writer: asyncio.StreamWriter) -> None:
        await asyncio.sleep(self.round_trip)  # the handshake
        far_reader, far_writer = await asyncio.open_connection(*self._far)
        await asyncio.gather(self._carry(near_reader, far_writer), self._carry(far_reader, near_writer))
