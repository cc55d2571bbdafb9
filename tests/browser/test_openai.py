"""The official OpenAI client under Pyodide, on a site that is built with `--package openai`."""

from unbraid._site import models


def test_completions_and_embeddings_on_wllama(python, model_host):
    minilm = models.obtain("minilm").files[0]
    (model_host.folder / minilm.name).symlink_to(minilm)
    python(f"""import pyodide_js
await pyodide_js.loadPackage(["openai", "pytest"])
from openai_contract import check_embeddings, check_engine
async with await load(presets.smollm2_135m, context=512) as engine:
    await check_engine(engine)
await check_embeddings(await load_embedder("{model_host.url}{minilm.name}"))""")
