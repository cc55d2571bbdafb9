"""`connect` and `connect_embedder`: a model behind llama.cpp's `llama-server`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

from unbraid._backends.llama import Transport
from unbraid._backends.server import Server, ServerBackend, describe
from unbraid._engine.embedder import Embedder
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

    `model` names one of the models of a server in router mode. `api_key` is sent as a bearer
    token, and `chat_template` replaces the model's own.
    """
    server, url = _server_at(url, api_key)
    async with closed_on_failure(server):
        preset, info = await describe(server, url, model)
        return Engine(ServerBackend(server, info), info, preset, chat_template=chat_template)


async def connect_embedder(
    url: str, *, model: str | None = None, api_key: str | None = None
) -> Embedder:
    """Use the model of a running `llama-server --embeddings`. Texts are sent to it."""
    server, url = _server_at(url, api_key)
    async with closed_on_failure(server):
        preset, info = await describe(server, url, model)
        return await Embedder.over(server, info, preset.name)


@asynccontextmanager
async def closed_on_failure(transport: Transport) -> AsyncIterator[None]:
    """Free a model or a connection that will not be handed to the caller."""
    try:
        yield
    except BaseException:
        await transport.close()
        raise


def _server_at(url: str, api_key: str | None) -> tuple[Server, str]:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.query:
        raise UsageError(
            "The server's address must look like http://127.0.0.1:8080. Pass a key as api_key."
        )
    api_key = api_key and api_key.strip()
    if api_key and not (api_key.isascii() and api_key.isprintable()):
        raise UsageError("api_key holds a character that cannot go into an HTTP header.")
    url = url.rstrip("/").removesuffix("/v1")
    return Server(url, api_key), url
