"""The official OpenAI client, answered by an engine in this process."""

from typing import TYPE_CHECKING

from unbraid._engine.embedder import Embedder
from unbraid._engine.engine import Engine
from unbraid._errors import UsageError

if TYPE_CHECKING:
    from openai import AsyncOpenAI

__all__ = ["client"]


def client(engine: Engine | None = None, *, embedder: Embedder | None = None) -> "AsyncOpenAI":
    """An `AsyncOpenAI` whose requests go to an engine and an embedder, with no socket.

    One of the two is enough. Closing the client leaves them open.
    """
    if not (isinstance(engine, Engine) or (engine is None and embedder is not None)):
        raise UsageError(
            "client takes an engine, as from `await load(...)` or `await connect(...)`, "
            f"and an embedder as `embedder=`; got {type(engine).__name__}."
        )
    if not isinstance(embedder, Embedder | None):
        raise UsageError(
            f"embedder must come from `await load_embedder(...)`; got {type(embedder).__name__}."
        )
    try:
        import httpx2

        from unbraid.openai._client import Client
    except ImportError as error:
        raise ImportError(
            f"unbraid.openai needs version 3 of the openai package ({error}). Install it with pip. "
            "For a page, build the site with `--package openai`, and list it among the page's "
            "packages."
        ) from error
    from unbraid.openai._routes import Routes
    from unbraid.openai._transport import BASE_URL, Transport

    transport = Transport(Routes(engine, embedder))
    return Client(
        api_key="unused",
        base_url=BASE_URL,
        http_client=httpx2.AsyncClient(transport=transport, trust_env=False),
        # The defaults suit a network. A local model may be slow, and would fail the same way again.
        timeout=None,
        max_retries=0,
    )
