"""`connect_embedder`, against a real llama-server."""

import pytest
from embedding_checks import check_embedder
from llama_server import llama_server

from unbraid import LoadError, TextTooLongError, connect_embedder, load_embedder
from unbraid._site import models


@pytest.fixture(scope="module")
def minilm():
    return models.obtain("minilm").files[0]


async def test_an_embedder_over_a_server(minilm):
    with llama_server(minilm, "--embeddings") as (url, _):
        await check_embedder(await load_embedder(url))


async def test_the_window_is_the_servers_batch_if_that_is_smaller(minilm):
    with llama_server(minilm, "--embeddings", "-ub", 64, "-b", 64) as (url, _):
        async with await connect_embedder(url) as embedder:
            assert (embedder.window, embedder.device) == (64, "server")
            await embedder.embed(["word " * 62])
            with pytest.raises(TextTooLongError, match="65 tokens"):
                await embedder.embed(["word " * 63])


async def test_a_model_with_a_cache_embeds_up_to_its_window(starter):
    with llama_server(starter, "--embeddings", "--pooling", "last", context=256) as (url, _):
        async with await connect_embedder(url) as embedder:
            assert await embedder.count_tokens(" word" * embedder.window) == embedder.window == 255
            await embedder.embed([" word" * 255])


async def test_a_server_that_does_not_embed(server_url):
    with pytest.raises(LoadError, match=r"cannot embed.*--embeddings"):
        await connect_embedder(server_url)


async def test_a_preset_needs_a_browser():
    with pytest.raises(LoadError, match=r"needs a browser.*connect_embedder"):
        await load_embedder("minilm")
