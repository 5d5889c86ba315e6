"""Streams that a page brings: its microphone, and files that are dropped on it."""

import asyncio
import tempfile
import threading
from collections import deque
from itertools import count
from pathlib import Path

from aiohttp import WSMsgType, web

from stream_sba.errors import SbaError, require
from stream_sba.formats.recordings import read_recording
from stream_sba.live.feed import paced, pour
from stream_sba.live.replay import Replay, replay
from stream_sba.recording import Input
from stream_sba.wire.link import server_status, suited_models
from stream_sba.wire.protocol import Message
from stream_sba.wire.sender import AsyncSender, Sender

MOST_UPLOAD_BYTES = 500 * 10**6
_MOST_PLAYING = 8


class Sources:
    def __init__(self, frames: str, folder: Path) -> None:
        self._frames, self._folder = frames, folder
        self._playing: set[threading.Event] = set()

    def _opening(self, wanted: str, signal: str, source: Input) -> Message:
        """Under a name that is free, and on a model that suits, if there is one."""
        status, wanted = server_status(self._frames), wanted[:80]
        names, taken = (f"{wanted} {n}".removesuffix(" 1") for n in count(1)), [s["stream"] for s in status["streams"]]
        suited = [m["name"] for m in suited_models(status["models"], signal, source) if not m["loaded"]]
        return {
            "stream": next(name for name in names if name not in taken),
            **{"rate": source.rate, "channels": source.names or source.channels, "units": source.units},
            **{"frames": self._frames, "signal": signal, "model": next(iter(suited), None), "recognize": bool(suited)},
        }

    async def microphone(self, request: web.Request) -> web.WebSocketResponse:
        """Binary messages of float32 samples. The socket closes with a text message on an error."""
        socket = web.WebSocketResponse(max_msg_size=2**20, compress=False)
        await socket.prepare(request)
        await asyncio.shield(self._listen(socket, request.query.get("rate", "0")))  # or hanging up would lose the end
        return socket

    async def _listen(self, socket: web.WebSocketResponse, rate: str) -> None:
        try:
            source = Input(float(rate), 1)
            async with AsyncSender(**await asyncio.to_thread(self._opening, "microphone", "audio", source)) as sender:
                async for message in socket:
                    require(message.type == WSMsgType.BINARY, "expected samples")
                    await sender.push(message.data)
        except ValueError as error:
            if not socket.closed:
                await socket.send_str(str(error))
        await socket.close()

    async def file(self, request: web.Request) -> web.Response:
        """Answers when the file has been played. It stops when the page gives up the request."""
        name, stop = Path(request.query.get("name", "").replace("\\", "/")).name[-200:], threading.Event()
        if (
            request.content_length or MOST_UPLOAD_BYTES + 1
        ) > MOST_UPLOAD_BYTES or "Content-Encoding" in request.headers:
            return web.Response(status=413, text=f"{name}: the limit for a file is {MOST_UPLOAD_BYTES // 10**6} MB")
        if len(self._playing) >= _MOST_PLAYING:
            return web.Response(status=429, text=f"{name}: {_MOST_PLAYING} files are playing already")
        self._playing.add(stop)
        self._folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".upload-", dir=self._folder) as scratch:
            path = Path(scratch) / f"file{''.join(filter(str.isprintable, Path(name).suffix))}"
            try:
                with path.open("wb") as file:
                    async for block in request.content.iter_chunked(2**20):
                        file.write(block)
                await asyncio.to_thread(self._play, path, Path(name).stem or "file", stop)
            except (SbaError, OSError) as error:
                return web.Response(status=422, text=f"{name}: {str(error).removeprefix(f'{path}: ')}")
            finally:
                stop.set()
                self._playing.remove(stop)
        return web.Response(status=204)

    def _play(self, path: Path, name: str, stop: threading.Event) -> None:
        if path.suffix.lower() == ".mcap":
            deque(replay(path, Replay(self._frames), stop), 0)
            return
        recording = read_recording(path)
        opening = self._opening(name, recording.signal, recording.input)
        try:
            sender = Sender(**opening)
        except SbaError:  # its channels are not the model's, but it can still be watched
            opening["recognize"] = False
            sender = Sender(**opening)
        with sender:
            deque(pour(paced(recording.chunks(), recording.input.rate, 1), sender, stop), 0)
