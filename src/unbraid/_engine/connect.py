"""`connect`: the engine for a model behind llama.cpp's `llama-server`."""

from urllib.parse import urlsplit

from unbraid._backends.server import Server, ServerBackend, describe
from unbraid._engine.engine import Engine
from unbraid._errors import UsageError


async def connect(
    url: str,
    *,
    model: str | None = None,
    api_key: str | None = None,
    chat_template: str | None = None,
) -> Engine:
    """Use the model of a running `llama-server`. Prompts are sent to it.

    `model` names one of the models of a server in router mode.
    """
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.query:
        raise UsageError(
            "The server's address must look like http://127.0.0.1:8080. Pass a key as api_key."
        )
    api_key = api_key and api_key.strip()
    if api_key and not (api_key.isascii() and api_key.isprintable()):
        raise UsageError("api_key holds a character that cannot go into an HTTP header.")
    url = url.rstrip("/").removesuffix("/v1")
    server = Server(url, api_key)
    try:
        preset, info = await describe(server, url, model)
        return Engine(ServerBackend(server, info), info, preset, chat_template=chat_template)
    except BaseException:
        await server.close()
        raise
