"""A plain static host with no special headers, which can be made to misbehave, and a Hub."""

import json
import re
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

EXPOSED = "Link, RateLimit, Retry-After, X-Error-Code"
_POLL_SECONDS = 0.05
"""How long a host may take to stop."""


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        host = self.server
        host.requests.append((self.path, self.headers["Range"]))
        host.headers.append(self.headers)
        # Dates are exact to a second, and a test may replace a file sooner than that.
        del self.headers["If-Modified-Since"]
        path = Path(self.translate_path(self.path))
        if gate := host.gates.get(path.name):
            gate.wait()
        if host.failures:
            self.fail(*host.failures.pop(0))
        elif host.status:
            self.send_error(host.status)
        elif path.suffix == ".gguf" and path.is_file():
            with suppress(ConnectionError):
                self.send_model(path.read_bytes())
        else:
            with suppress(ConnectionError):
                super().do_GET()

    def fail(self, status, headers=None, body=b""):
        """Give this answer, or "drop" the connection."""
        if status != "drop":
            self.answer(status, headers, body)

    def answer(self, status, headers=None, body=b""):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def do_OPTIONS(self):
        self.answer(204, {"Access-Control-Allow-Headers": "authorization, range"})

    def send_model(self, data):
        host, wanted = self.server, self.headers["Range"]
        start = int(wanted[len("bytes=") : -1]) if wanted and host.resumes else 0
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", host.claimed_size or len(data) - start)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(data) - 1}/{len(data)}")
        self.end_headers()
        self.wfile.write(memoryview(data)[start : host.cut_at])
        if host.cut_at:
            host.may_close.wait(60)

    def end_headers(self):
        self.send_header("Access-Control-Allow-Origin", "*")
        self.send_header("Access-Control-Expose-Headers", EXPOSED)
        self.send_header("Cache-Control", "no-cache")
        super().end_headers()

    def log_message(self, *_):
        pass


class HubHandler(Handler):
    """The Hub's listing of a repository, in pages, and its redirect to a file on another host.

    The folder holds OWNER/REPOSITORY/FILE. A repository named `gated` needs the token `secret`.
    """

    def do_GET(self):
        host, url = self.server, urlsplit(self.path)
        host.requests.append((self.path, None))
        host.headers.append(self.headers)
        listing = re.fullmatch(r"/api/models/([^/]+/[^/]+)/tree/main", url.path)
        file = re.fullmatch(r"/([^/]+/[^/]+)/resolve/main/(.+)", url.path)
        repository = (listing or file or [0, "none"])[1]
        folder = Path(self.directory, repository)
        if not folder.is_dir():
            self.answer(401)  # The Hub does not tell a private repository from none.
        elif listing:
            self.send_listing(folder, url)
        elif folder.name == "gated" and self.headers["Authorization"] != "Bearer secret":
            self.answer(401, {"X-Error-Code": "GatedRepo"})
        elif (path := folder / unquote(file[2])).is_file():
            headers = {"X-Linked-Size": path.stat().st_size, "X-Linked-ETag": f'"{"a" * 64}"'}
            location = f"{host.files_url}{repository}/{file[2]}"
            self.answer(302, {"Location": location, "X-Repo-Commit": "b" * 40, **headers})
        else:
            self.answer(404, {"X-Error-Code": "EntryNotFound"})

    do_HEAD = do_GET

    def send_listing(self, folder, url):
        query = parse_qs(url.query)
        assert query["recursive"][0].lower() == "true"
        start, paths = int(query.get("cursor", [0])[0]), sorted(folder.rglob("*"))
        entries = [
            {"type": "file" if path.is_file() else "directory", "oid": "c" * 40, "size": 1}
            | {"path": path.relative_to(folder).as_posix()}
            for path in paths[start : start + 2]
        ]
        following = f"{self.server.url}{url.path[1:]}?recursive=true&cursor={start + 2}"
        link = {"Link": f'<{following}>; rel="next"'} if paths[start + 2 :] else {}
        self.answer(200, link, json.dumps(entries).encode())


class Host(ThreadingHTTPServer):
    status = cut_at = claimed_size = None
    resumes = True
    request_queue_size = 128

    def __init__(self, folder, handler):
        super().__init__(("127.0.0.1", 0), partial(handler, directory=folder))
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.requests = []
        self.headers = []
        self.failures = []
        """What the next requests get, as arguments of `fail`."""
        self.gates = {}
        """A request for a file of this name waits until its event is set."""
        self.may_close = threading.Event()
        """While this is clear, a model that is cut at `cut_at` stalls, and does not break off."""
        self.may_close.set()

    def hold(self, name):
        """Keep a file back. Gives the function that lets it through."""
        self.gates[name] = threading.Event()
        return self.gates[name].set

    def stop(self):
        for gate in self.gates.values():
            gate.set()
        self.may_close.set()
        self.shutdown()
        self.server_close()


@contextmanager
def static_host(folder, handler=Handler):
    host = Host(folder, handler)
    threading.Thread(target=host.serve_forever, args=(_POLL_SECONDS,), daemon=True).start()
    try:
        yield host
    finally:
        host.stop()


@contextmanager
def hub_with(folder, files):
    """A Hub whose files are links to the given ones. `files_host` is where it redirects."""
    for name, target in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(target)
    with static_host(folder) as files_host, static_host(folder, HubHandler) as hub:
        hub.files_host, hub.files_url = files_host, files_host.url
        yield hub


HURRY = """{
  const real = setTimeout;
  window.waits = [];
  window.longestHurried = 15000;
  setTimeout = (work, ms, ...rest) => {
    const isHurried = ms >= 500 && ms <= longestHurried;
    if (isHurried) waits.push(ms);
    return real(work, isHurried ? ms / 50 : ms, ...rest);
  };
}"""
"""A page's script that notes the waits between tries, and shortens them."""
