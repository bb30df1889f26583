"""Serves web/ and the pack's routes on loopback as ComfyUI does, around the page of front_end.js."""

import asyncio
import threading
from contextlib import contextmanager, suppress

from aiohttp import web
from fake_host import ROOT

_WEB = "/extensions/dino-aesthetic"
_PAGE = """<!doctype html><meta charset="utf-8"><link rel="icon" href="data:,">
<body style="display: flex; gap: 20px; margin: 0; background: #333">
<aside style="width: 520px"></aside><main></main><p id="keys"></p>"""
_SCRIPTS = {name: f'export {{ {name} }} from "/front_end.js";' for name in ("app", "api")}


class PromptServer:
    """What nodes/host.py uses of the host's class of this name."""

    def __init__(self, temp):
        self.routes, self._temp, self._sockets = web.RouteTableDef(), temp, []
        self._loop = asyncio.new_event_loop()

    def send_sync(self, event, data):
        for socket in list(self._sockets):
            with suppress(ConnectionError):  # its page has just closed
                self._run(socket.send_json({"type": event, "data": data}))

    @contextmanager
    def serving(self):
        """Gives the page's address."""
        api = web.Application()
        api.add_routes([*self.routes, web.get("/view", self._view), web.get("/extensions", _extensions)])
        app = web.Application()
        app.add_subapp("/api", api)
        app.router.add_get("/", _page)
        app.router.add_get("/ws", self._connect)
        app.router.add_get("/front_end.js", _stand_in)
        app.router.add_get("/scripts/{name}.js", _script)
        app.router.add_static(_WEB, ROOT / "web")
        thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        thread.start()
        runner = web.AppRunner(app, shutdown_timeout=1)
        self._run(runner.setup())
        self._run(web.TCPSite(runner, "127.0.0.1", 0).start())
        try:
            yield f"http://127.0.0.1:{runner.addresses[0][1]}"
        finally:
            self._run(runner.cleanup())
            self._loop.call_soon_threadsafe(self._loop.stop)
            thread.join()
            self._loop.close()

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    async def _connect(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        self._sockets.append(socket)
        try:
            await socket.receive()  # pages send nothing, so this waits until it closes
        finally:
            self._sockets.remove(socket)
        return socket

    async def _view(self, request):
        assert request.query["type"] == "temp"
        return web.FileResponse(self._temp / request.query["subfolder"] / request.query["filename"])


async def _page(_):
    return web.Response(text=_PAGE, content_type="text/html")


async def _stand_in(_):
    return web.FileResponse(ROOT / "tests" / "front_end.js")


async def _script(request):
    return web.Response(text=_SCRIPTS[request.match_info["name"]], content_type="text/javascript")


async def _extensions(_):
    """The host loads every module of a pack, used or not."""
    return web.json_response([f"{_WEB}/{path.name}" for path in sorted((ROOT / "web").glob("*.js"))])
