"""Serves a site on loopback, with the headers that let it use threads."""

import mimetypes
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from unbraid._errors import UnbraidError
from unbraid._site.contents import Contents
from unbraid._site.references import HTML

_STOP_SECONDS = 10
_TYPES = {"js": "text/javascript", "mjs": "text/javascript", "wasm": "application/wasm"}


def _headers_for(agent: str) -> dict[str, str]:
    """The isolation headers, which web/offline/service-worker.js chooses in the same way."""
    knows_credentialless = "Chrome/" in agent or ("Firefox/" in agent and "Android" not in agent)
    policy = "credentialless" if knows_credentialless else "require-corp"
    return {"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Embedder-Policy": policy}


@contextmanager
def serving(
    contents: Callable[[], Contents], port: int = 0, refresh: Callable[[], object] = lambda: None
) -> Iterator[str]:
    """Serve in the background, and give the address. Port 0 is any free one.

    `refresh` is called before a page is served, and before a file is said to be missing.
    """

    def respond(request: Request) -> Response:
        headers = _headers_for(request.headers.get("User-Agent", ""))
        headers["Cache-Control"] = "no-cache"
        name = request.path_params["name"]
        name += "index.html" if not name or name.endswith("/") else ""
        name += ".html" if name not in contents() and f"{name}.html" in contents() else ""
        try:
            if name.lower().endswith(HTML) or name not in contents():
                refresh()
        except (UnbraidError, OSError) as error:
            return PlainTextResponse(str(error), 500, headers)
        source = contents().get(name)
        if source is None and f"{name}/index.html" in contents():
            return RedirectResponse(f"/{quote(name)}/", headers=headers)
        if source is None or (isinstance(source, Path) and not source.is_file()):
            return PlainTextResponse("Not found", 404, headers)
        kind = _TYPES.get(name.rpartition(".")[2]) or mimetypes.guess_type(name)[0]
        # Starlette would add a charset, which would overrule the one that a page declares.
        headers["Content-Type"] = kind or "application/octet-stream"
        if isinstance(source, bytes):
            return Response(source, headers=headers)
        response = FileResponse(source, headers=headers)
        response.chunk_size = 1 << 20
        return response

    local = Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    app = Starlette(routes=[Route("/{name:path}", respond)], middleware=[local])
    server = uvicorn.Server(uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = True
            thread.join(_STOP_SECONDS)  # uvicorn may wait for ever on a connection that has gone.
