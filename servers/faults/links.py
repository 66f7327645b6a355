"""A TCP relay on loopback, through which a link can be slowed, stalled or cut."""

import asyncio
import threading
from contextlib import suppress
from typing import Literal

from cellward.federation.address import host_and_port, listen

State = Literal["whole", "stalled", "cut"]
"""A stalled link holds bytes back in silence. A cut one resets every connection."""


class Link:
    """Relays from `front` to `back` for as long as this process lives."""

    def __init__(self, front: str, back: str) -> None:
        self.front, self._back = front, host_and_port(back)
        self.lag = 0.0
        """Seconds by which each piece is delayed."""
        self._state: State = "whole"
        self._open: set[asyncio.StreamWriter] = set()
        self._loop = asyncio.new_event_loop()
        self._loop.run_until_complete(asyncio.start_server(self._join, sock=listen(front)))
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def become(self, state: State) -> None:
        self._state = state
        if state == "cut":
            self._loop.call_soon_threadsafe(self._reset)

    def _reset(self) -> None:
        for end in self._open:
            end.transport.abort()

    async def _join(self, asks: asyncio.StreamReader, caller: asyncio.StreamWriter) -> None:
        ends = {caller}
        with suppress(OSError):
            answers, server = await asyncio.open_connection(*self._back)
            ends.add(server)
            self._open |= ends
            if self._state != "cut":
                await asyncio.gather(self._pass(asks, server), self._pass(answers, caller))
        self._open -= ends
        for end in ends:
            end.transport.abort()

    async def _pass(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while piece := await reader.read(1 << 16):
                await asyncio.sleep(self.lag)
                while self._state == "stalled":
                    await asyncio.sleep(0.1)
                writer.write(piece)
                await writer.drain()
        writer.close()
