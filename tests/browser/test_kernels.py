"""The modified wllama in a page: its results, its builds and its memory."""

import re

import nearness
import pytest
import random_models
import weight_types
from playwright.sync_api import Error

from unbraid._models import tuning
from unbraid._models.gguf import read_header

FIRST_HEAP = 128 << 20
"""What wllama starts with. It holds these models' weights and working memory."""
# Keeps llama.cpp's log, and lets a test ask wllama's worker for the size of its memory.
SPY = """{
  window.log = [];
  const [RealWorker, RealBlob] = [Worker, Blob];
  Worker = function (...options) {
    const worker = new RealWorker(...options);
    worker.addEventListener("message", ({ data }) => log.push(data.args?.[0]));
    return worker;
  };
  Blob = function (parts, options) {
    const isWorker = String(parts[0]).startsWith("const RUN_OPTIONS");
    const spy = ";globalThis.heap = () => Module.wasmMemory.buffer.byteLength";
    return new RealBlob(isWorker ? [...parts, spy] : parts, options);
  };
}"""


def test_every_build_agrees_with_native_llama_cpp(python, page, model_host, server_url):
    expected = nearness.on_server(server_url, weight_types.REQUESTS[:4])
    fetched = []
    page.on("request", lambda request: fetched.extend(re.findall(r"(\w+)\.patch", request.url)))

    def agrees(kernels="unbraid"):
        url = f"{model_host.url}model.gguf"
        return weight_types.distance(python, url, expected, kernels) < 0.04

    assert agrees() and fetched == []
    assert agrees("stock")
    page.evaluate("WebAssembly.validate = () => false; 0")
    assert agrees()
    page.evaluate("delete WebAssembly.Suspending")
    assert agrees()
    python("from unbraid._models import tuning\ntuning.F16_CACHE_BUDGET = 0")
    assert agrees()
    assert fetched == ["stock", "baseline", "wasm32", "wasm32"]


@pytest.mark.parametrize("architecture", random_models.ARCHITECTURES)
def test_memory_is_flat_and_as_counted(python, page, model_host, architecture):
    path = model_host.folder / "random.gguf"
    random_models.write(path, architecture)
    cache = read_header(path.read_bytes(), architecture).cache
    page.add_init_script(SPY)
    python(f"""
engine = await load("{model_host.url}random.gguf", context=1024, threads=1)
async def chat(name, turns):
    for turn in range(turns):
        text = name * 130 + "one more. " * turn
        _, end = await run(engine, text, grammar=exactly("a"), max_tokens=1)
        assert end.kind == "usage", end
    return end.cached_tokens""")
    sizes = re.findall(r"(?:KV|RS) buffer size = +([\d.]+) MiB", page.evaluate("log.join()"))
    counted = tuning.cache_bytes(cache, "f16", 1024, batch=128)
    assert sum(map(float, sizes)) == pytest.approx(counted / 2**20, abs=0.05)

    assert python("await chat('a', 18)") > 250
    settled = page.workers[0].evaluate("heap()")
    python("for name, turns in zip('abcdef', (30, 4, 4, 4, 4, 4)): await chat(name, turns)")
    assert page.workers[0].evaluate("heap()") == settled
    saved = tuning.checkpoints(cache) * tuning.checkpoint_bytes(cache, "f16")
    assert settled < 1.2 * (FIRST_HEAP + counted + saved)  # The heap grows a fifth at a time.


def test_a_refused_prompt_tells_the_context_and_leaves_the_cache(python):
    python("engine = await load(presets.smollm2_135m, context=300, threads=1)")
    python("await run(engine, 'fox ' * 200, max_tokens=1)\nNone")
    refusal = python("(await run(engine, 'owl ' * 900))[1].message")
    assert python("engine.context") == 512 and "512" in refusal
    assert python("(await run(engine, 'fox ' * 200, max_tokens=1))[1].cached_tokens") > 200


def test_a_model_that_will_not_start_stays_in_the_cache(python, model_host):
    path = model_host.folder / "random.gguf"
    random_models.write(path, "qwen35")
    url = f"{model_host.url}random.gguf"
    assert python(f"(engine := await load('{url}', context=5000)).context") == random_models.CONTEXT
    assert "1,024" in python("(await run(engine, 'a' * 2000))[1].message")
    # llama.cpp's log quotes this name, which reads like its complaint about a short file.
    name = b"failed to read"
    data = path.read_bytes().replace(
        b"\6" + bytes(7) + b"qwen35", b"\x26" + bytes(7) + name.ljust(38)
    )
    (model_host.folder / "other.gguf").write_bytes(data)
    with pytest.raises(Error, match=r"could not be started.*failed to read"):
        python(f"await load('{model_host.url}other.gguf')")
    assert python("len(await storage.cached_models())") == 2


@pytest.fixture(scope="module")
def reference():
    return weight_types.reference()


@pytest.mark.large
@pytest.mark.parametrize("name", weight_types.NAMES)
def test_each_weight_type_is_as_near_to_f32_as_with_stock(python, model_host, reference, name):
    (model_host.folder / "typed.gguf").symlink_to(weight_types.model(name))
    ours, stock = (
        weight_types.distance(python, f"{model_host.url}typed.gguf", reference, kernels)
        for kernels in ("unbraid", "stock")
    )
    # Rounding moves a quantised model's distance by a few percent either way. With floats only
    # attention differs, which stock sums in f16, so this also shows that unbraid's is in use.
    assert ours < stock * (0.7 if name in ("F32", "F16") else 1.1)
