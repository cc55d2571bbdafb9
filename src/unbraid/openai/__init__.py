"""The official OpenAI client, answered by an engine in this process."""

from typing import TYPE_CHECKING

from unbraid._engine.engine import Engine
from unbraid._errors import UsageError

if TYPE_CHECKING:
    from openai import AsyncOpenAI

__all__ = ["client"]


def client(engine: Engine) -> "AsyncOpenAI":
    """An `AsyncOpenAI` whose requests go to the engine, with no socket.

    Closing the client leaves the engine open.
    """
    if not isinstance(engine, Engine):
        raise UsageError(
            "client takes an engine, as from `await load(...)` or `await connect(...)`; "
            f"got {type(engine).__name__}."
        )
    try:
        import httpx2
        import openai
    except ImportError as error:
        raise ImportError(
            f"unbraid.openai needs version 3 of the openai package ({error}). Install it with pip. "
            "For a page, build the site with `--package openai`, and list it among the page's "
            "packages."
        ) from error
    from unbraid.openai._routes import Routes
    from unbraid.openai._transport import BASE_URL, Transport

    return openai.AsyncOpenAI(
        api_key="unused",
        base_url=BASE_URL,
        http_client=httpx2.AsyncClient(transport=Transport(Routes(engine)), trust_env=False),
        # The defaults suit a network. A local model may be slow, and would fail the same way again.
        timeout=None,
        max_retries=0,
    )
