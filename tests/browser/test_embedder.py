"""`load_embedder`, on the real wllama."""

import json

import pytest
from embedding_checks import TEXTS, cosine
from llama_server import llama_server

from unbraid._site import models

IMPORTS = """import json, pyodide_js
await pyodide_js.loadPackage("pytest")
import pytest
"""


@pytest.fixture
def minilm(model_host):
    file = models.obtain("minilm").files[0]
    (model_host.folder / file.name).symlink_to(file)
    return model_host.url + file.name


def test_an_embedder_beside_a_chat_model(python, minilm):
    python(f"""{IMPORTS}
from embedding_checks import check_embedder
stages = []
embedder = await load_embedder({minilm!r}, on_progress=lambda one: stages.append(one.stage))
assert list(dict.fromkeys(stages)) == ["download", "load", "ready"]
assert await storage.is_cached({minilm!r})
async with await load(presets.smollm2_135m, context=256) as engine:
    reply = engine.respond(ask("Hi"), grammar='root ::= "Hello there"')
    await anext(reply)
    await check_embedder(embedder)
    assert (await reply).content == "Hello there"
for model in (presets.minilm, {minilm!r}):
    with pytest.raises(LoadError, match="Use load_embedder"):
        await load(model)
with pytest.raises(LoadError, match="not an embedding model"):
    await load_embedder(presets.smollm2_135m)
""")


@pytest.mark.large
def test_vectors_agree_with_sentence_transformers(python, minilm):
    from sentence_transformers import SentenceTransformer

    wanted = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode(TEXTS).tolist()
    with llama_server(models.obtain("minilm").files[0], "--embeddings") as (server, _):
        for address in (minilm, server):
            code = f"json.dumps(await (await load_embedder({address!r})).embed({TEXTS!r}))"
            cosines = list(map(cosine, json.loads(python(IMPORTS + code)), wanted))
            print(f"{address}: the least cosine is {min(cosines):.4f}")
            assert min(cosines) > 0.99, cosines
