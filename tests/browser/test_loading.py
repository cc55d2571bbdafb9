"""Getting a model: downloads, the cache, bad files, and an engine that dies."""

import subprocess

import pytest
from hosts import HURRY
from llama_server import program
from playwright.sync_api import Error

from unbraid._site import chromium

ANSWER = "(await run(engine, 'What is the capital of France?', temperature=0, max_tokens=8))[0]"
MB = 1 << 20


def load(host, name="model.gguf"):
    return f"engine = await load('{host.url}{name}')\n"


def test_progress_then_the_cache_then_deletion(python, model_host):
    url = f"{model_host.url}model.gguf"
    stages = python(f"""seen = []
engine = await load('{url}', on_progress=seen.append)
await engine.close()
" ".join(dict.fromkeys(one.stage for one in seen))""")
    assert stages == "download load ready"
    model_host.requests.clear()
    assert "Paris" in python(load(model_host) + ANSWER)
    assert model_host.requests == []
    assert python("(await storage.cached_models())[0].size") == 144_810_528
    assert python(f"await storage.delete_model('{url}')\nlen(await storage.cached_models())") == 0


@pytest.mark.parametrize("resumes", [True, False])
def test_a_download_cut_in_the_middle(python, page, model_host, resumes):
    python("")
    page.evaluate(HURRY)
    model_host.cut_at, model_host.resumes = 40 * MB, resumes
    with pytest.raises(Error, match=r"broke off.*resume"):
        python(load(model_host))
    model_host.cut_at = None
    model_host.requests.clear()
    assert "Paris" in python(load(model_host) + ANSWER)
    # The browser drops what it had buffered when a connection breaks, so the offset varies.
    assert not resumes or [bool(start) for _, start in model_host.requests] == [True]


def test_a_damaged_cache_entry_repairs_itself(python, page, model_host):
    python(load(model_host) + "await engine.close()")
    page.evaluate("""async () => {
      const cache = await caches.open("unbraid-models-1");
      const part = (await cache.keys()).find(({ url }) => url.includes("/7?"));
      await cache.put(part, new Response(new Uint8Array(16 << 20)));
    }""")
    assert "Paris" in python(load(model_host) + ANSWER)
    assert model_host.requests[-1] == ("/model.gguf", f"bytes={7 * 16 * MB}-")


def test_split_files_load_by_address_and_by_picking(python, page, model_host, starter):
    split = [
        program("llama-gguf-split"),
        "--split-max-size",
        "90M",
        starter,
        model_host.folder / "part",
    ]
    subprocess.run(split, check=True, capture_output=True)
    assert "Paris" in python(load(model_host, "part-00001-of-00002.gguf") + ANSWER)
    page.evaluate("document.body.innerHTML = '<input type=file multiple>'")
    page.set_input_files("input", sorted(model_host.folder.glob("part*"), reverse=True))
    python("await engine.close()\nimport js\nfiles = js.document.querySelector('input').files")
    with pytest.raises(Error, match="model of 2 files"):
        python("await load(files.item(1))")
    assert "Paris" in python(f"engine = await load(files)\n{ANSWER}")


def test_bad_files_are_explained_and_not_kept(python, model_host, starter):
    data = starter.read_bytes()
    cases = {
        "page.gguf": (b"<!doctype html>", "not a GGUF"),
        "empty.gguf": (b"", "not a GGUF"),
        "short.gguf": (data[:9999], "truncated"),
        "half.gguf": (data[: 70 * MB], "truncated"),
    }
    for name, (content, cause) in cases.items():
        (model_host.folder / name).write_bytes(content)
        with pytest.raises(Error, match=f"LoadError.*{cause}"):
            python(load(model_host, name))
    with pytest.raises(Error, match=r"LoadError.*not found.*404"):
        python(load(model_host, "missing.gguf"))
    assert python("len(await storage.cached_models())") == 0


def test_too_big_or_too_little_storage_is_reported_before_the_download(python, page, model_host):
    python("")
    page.evaluate("navigator.storage.estimate = async () => ({ quota: 9e10, usage: 0 }); 0")
    model_host.claimed_size = 9_000_000_000
    with pytest.raises(Error, match="too big for the engine"):
        python(f"await load('{model_host.url}model.gguf', device='cpu')")
    model_host.claimed_size = None
    page.evaluate("navigator.storage.estimate = async () => ({ quota: 5e7, usage: 0 }); 0")
    with pytest.raises(Error, match="too little storage"):
        python(load(model_host))
    assert python("len(await storage.cached_models())") == 0


START = """engine = await load(presets.smollm2_135m)
task = asyncio.ensure_future(run(engine, STORY, grammar='root ::= "a " root'))"""
OUTCOME = (
    "end = (await asyncio.wait_for(task, 60))[1]\nf'{end.kind} {end.recoverable} {end.message}'"
)


def test_a_dead_worker_ends_the_stream_and_a_new_load_works(python, page):
    page.add_init_script("""{
      const Real = Worker;
      Worker = function (...options) { return (window.worker = new Real(...options)) };
    }""")
    python(START)
    page.evaluate("worker.terminate()")
    assert python(OUTCOME).startswith("error False The engine's worker died.")
    assert "Paris" in python(f"engine = await load(presets.smollm2_135m)\n{ANSWER}")


def test_a_lost_gpu_device_ends_the_stream(playwright, site_url):
    """Any adapter will do, SwiftShader too: the engine's worker gets a device, and loses it."""
    options = chromium.launch_options(playwright)
    options["args"].append("--enable-unsafe-webgpu")
    with playwright.chromium.launch(**options) as browser:
        page = browser.new_page()
        page.goto(f"{site_url}module_test.html")
        page.evaluate("async () => { window.pyodide = await loadPyodide() }")
        # On the CPU, wllama hides navigator.gpu from its worker, so the test keeps hold of it.
        page.evaluate("""() => {
          const Real = Blob;
          const keep = "globalThis.realGpu = navigator.gpu;";
          Blob = function (parts, options) {
            const isWorker = String(parts[0]).startsWith("const RUN_OPTIONS");
            return new Real(isWorker ? [keep, ...parts] : parts, options);
          };
        }""")
        python = "(code) => pyodide.runPythonAsync(code)"
        prelude = "from contract import *\nfrom unbraid import *\n"
        page.evaluate(python, prelude + START.partition("\n")[0])
        page.workers[0].evaluate("""async () => {
          const adapter = await realGpu.requestAdapter();
          const device = await adapter.requestDevice();
          setTimeout(() => device.destroy(), 1000);
        }""")
        page.evaluate(python, START.partition("\n")[2])
        assert page.evaluate(python, OUTCOME).startswith("error False The GPU device was lost")
