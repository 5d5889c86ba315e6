"""The web server. A page sends commands on a WebSocket, and gets news of the streams and lessons."""

import asyncio
import json
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from aiohttp import WSMsgType, web

from stream_sba.dashboard import teaching
from stream_sba.dashboard.lessons import Lesson
from stream_sba.dashboard.sources import MOST_UPLOAD_BYTES, Sources
from stream_sba.dashboard.views import SPAN, View
from stream_sba.dashboard.watcher import LONGEST_EXAMPLE, Watcher
from stream_sba.errors import SbaError, require
from stream_sba.recording import Recording
from stream_sba.wire.link import server_status
from stream_sba.wire.protocol import Message, field

_PAGE = Path(__file__).with_name("page")
_TICK, _STATUS_SECONDS = 0.05, 1.0
_MOST_PAGES = 16
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; form-action 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

log = logging.getLogger(__name__)


@web.middleware
async def _own_page_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    """`Host` stops a site that points its own name at this machine, and `Origin` one that calls it by ours."""
    port = request.transport.get_extra_info("sockname")[1] if request.transport else 0
    host, acts = request.headers.get("Host", ""), request.path.startswith("/api/")
    if host not in (f"127.0.0.1:{port}", f"localhost:{port}"):
        raise web.HTTPForbidden(text=f"open http://127.0.0.1:{port}/")
    if request.headers.get("Origin", "" if acts else f"http://{host}") != f"http://{host}":
        raise web.HTTPForbidden(text="only the dashboard's own page may ask this")
    response = await handler(request)
    response.headers.update(_HEADERS)
    return response


class Gateway:
    def __init__(self, frames: str, labels: str, folder: Path) -> None:
        self._frames, self._labels, self._folder = frames, labels, folder
        self._pages: dict[web.WebSocketResponse, dict[tuple[str, str], Message]] = {}  # each with its unsent news
        self._trainer, self._training = ThreadPoolExecutor(1), dict[str, Message]()
        self._tasks: set[asyncio.Task[None]] = set()
        sources = Sources(frames, folder)
        self.app = web.Application(middlewares=[_own_page_only])
        self.app.router.add_get("/", self._index)
        self.app.router.add_get("/api/watch", self._watch)
        self.app.router.add_get("/api/microphone", sources.microphone)
        self.app.router.add_post("/api/file", sources.file)
        self.app.router.add_static("/", _PAGE)
        self.app.cleanup_ctx.append(self._life)

    async def _life(self, _: web.Application) -> AsyncIterator[None]:
        self._trainer.submit(teaching.rehearse)
        yield
        self._trainer.shutdown(wait=False, cancel_futures=True)

    async def _index(self, _: web.Request) -> web.FileResponse:
        return web.FileResponse(_PAGE / "index.html")

    def _tell(self, kind: str, stream: str, message: Message) -> None:
        """Every page. Only the latest of a kind waits, so a slow page takes no more memory than a quick one."""
        for unsent in self._pages.values():
            unsent[kind, stream] = {"type": kind, "stream": stream, **message}

    def _keep(self, view: View, example: Recording) -> None:
        lesson = Lesson(self._folder, view.name)
        lesson.add(example, view.dtype)
        self._tell("lesson", view.name, lesson.describe())

    async def _watch(self, request: web.Request) -> web.WebSocketResponse:
        if len(self._pages) >= _MOST_PAGES:
            raise web.HTTPServiceUnavailable(text=f"{_MOST_PAGES} pages are open already")
        socket = web.WebSocketResponse(max_msg_size=2**14, compress=False, heartbeat=20)
        await socket.prepare(request)
        limits = {"span": SPAN, "upload": MOST_UPLOAD_BYTES, "example": LONGEST_EXAMPLE, "frames": self._frames}
        watcher, unsent = Watcher(self._labels, self._keep), {("hello", ""): {"type": "hello", **limits}}
        self._pages[socket] = unsent
        tasks = [asyncio.create_task(job) for job in (self._feed(socket, watcher), self._poll(watcher, unsent))]
        try:
            async for message in socket:
                try:
                    require(message.type == WSMsgType.TEXT and isinstance(asked := message.json(), dict), "no command")
                    self._obey(watcher, asked)
                except (ValueError, OSError) as error:
                    unsent["error", ""] = {"type": "error", "message": str(error)}
        finally:
            for task in tasks:
                task.cancel()
            del self._pages[socket]
            with suppress(SbaError):
                watcher.close()
        return socket

    async def _feed(self, socket: web.WebSocketResponse, watcher: Watcher) -> None:
        unsent = self._pages[socket]
        with suppress(ConnectionError):
            while True:
                try:
                    watcher.read()
                except (SbaError, OSError) as error:
                    unsent["error", ""] = {"type": "error", "message": str(error)}
                messages = [*unsent.values(), *({"type": "news", "stream": n, **news} for n, news in watcher.news())]
                unsent.clear()
                if messages:
                    await socket.send_str(json.dumps(messages, separators=(",", ":")))
                await asyncio.sleep(_TICK)

    async def _poll(self, watcher: Watcher, unsent: dict[tuple[str, str], Message]) -> None:
        while True:
            try:
                watcher.describe(await asyncio.to_thread(server_status, self._frames, _STATUS_SECONDS))
                unsent["server", ""] = {"type": "server", "problem": None}
            except SbaError as error:
                unsent["server", ""] = {"type": "server", "problem": str(error)}
            await asyncio.sleep(_STATUS_SECONDS)

    def _obey(self, watcher: Watcher, asked: Message) -> None:
        lesson = Lesson(self._folder, field(asked, "stream", str))
        match field(asked, "type", str):
            case "hold":
                return watcher.hold(lesson.stream, field(asked, "label", str))
            case "release":
                return watcher.release()
            case "relabel":
                lesson.relabel(field(asked, "file", str), field(asked, "label", str))
            case "delete":
                lesson.delete(field(asked, "file", str))
            case "train":
                require("stage" not in self._training.get(lesson.stream, {}), "it is training already")
                self._report(lesson, {"stage": "Loading kernels", "share": 0})
                self._tasks.add(task := asyncio.create_task(self._train(lesson)))
                return task.add_done_callback(self._tasks.discard)
            case "lesson":
                self._tell("training", lesson.stream, self._training.get(lesson.stream, {}))
            case other:
                raise SbaError(f"unknown command {other[:40]!r}")
        return self._tell("lesson", lesson.stream, lesson.describe())

    def _report(self, lesson: Lesson, state: Message) -> None:
        self._training[lesson.stream] = state
        self._tell("training", lesson.stream, state)

    async def _train(self, lesson: Lesson) -> None:
        loop, told = asyncio.get_running_loop(), 0.0

        def progress(stage: str, done: int, total: int) -> None:
            nonlocal told
            if time.monotonic() - told > _TICK:  # once the loop has closed this raises, which ends the training
                told = time.monotonic()
                loop.call_soon_threadsafe(self._report, lesson, {"stage": stage, "share": done / max(total, 1)})

        try:
            result = await loop.run_in_executor(self._trainer, teaching.teach, lesson, self._frames, progress)
            self._report(lesson, {"result": result})
        except Exception as error:
            if not isinstance(error, SbaError | OSError):
                log.exception("training failed")
            self._report(lesson, {"problem": str(error) or repr(error)})
