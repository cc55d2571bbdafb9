"""The engine in a page, through pytest-pyodide."""

import pytest
from contract import CHECKS
from pytest_pyodide import run_in_pyodide


@pytest.mark.parametrize("name", CHECKS)
@run_in_pyodide
async def test_contract(selenium, name):
    from functools import partial

    from contract import verify

    import unbraid

    await verify(name, partial(unbraid.load, unbraid.presets.smollm2_135m))


@run_in_pyodide
async def test_a_server_works_from_the_page_too(selenium, server_url):
    from functools import partial

    from contract import CHECKS, verify

    import unbraid

    for name in CHECKS:
        await verify(name, partial(unbraid.connect, server_url))


@run_in_pyodide
async def test_200_cancelled_rounds_leak_nothing_and_stop_reading(selenium):
    import asyncio
    import gc

    import pyodide_js
    from contract import STORY, ask, collect, exactly, run

    import unbraid

    async with await unbraid.load(unbraid.presets.smollm2_135m) as engine:
        references = []
        for round in range(200):
            if round in (20, 199):
                await run(engine, "Hi", max_tokens=1)
                gc.collect()
                references.append(pyodide_js._module._hiwire_num_refs())
            task = asyncio.ensure_future(collect(engine.generate(ask(STORY))))
            await asyncio.sleep(round % 5 * 0.01)
            task.cancel()
            await asyncio.wait([task])
        assert (await run(engine, "Hi", grammar=exactly("ok")))[0] == "ok"
        assert references[1] < references[0] + 20

        # What a cancelled request had read shows in what the next one finds cached.
        response = engine.respond(ask("fox " * 3000), report_reading=True)
        while not (await anext(response)).done:
            pass
        await response.aclose()
        _, usage = await run(engine, "fox " * 800, max_tokens=1)
        assert engine.device == "webgpu" or usage.prompt_tokens - usage.cached_tokens > 20


@run_in_pyodide(packages=["pytest"])
async def test_the_device_is_reported_truly(selenium):
    import js
    import pytest

    import unbraid

    adapter = await js.navigator.gpu.requestAdapter()
    has_gpu = bool(adapter) and adapter.features.has("shader-f16")
    starter = unbraid.presets.smollm2_135m
    async with await unbraid.load(starter) as engine:
        assert engine.device == ("webgpu" if has_gpu else "cpu")
    async with await unbraid.load(starter, device="cpu", threads=1, context=512) as engine:
        assert (engine.device, engine.threads, engine.context) == ("cpu", 1, 512)
    if not has_gpu:
        with pytest.raises(unbraid.LoadError, match="WebGPU cannot be used"):
            await unbraid.load(starter, device="webgpu")


@run_in_pyodide(packages=["pytest"])
def test_the_parsers_unit_tests_pass_under_pyodide(selenium_standalone):
    import pytest

    names = ("parse_rule", "adapters", "transformers", "prompts", "tools", "types")
    options = ["-q", "--noconftest", "-p", "no:cacheprovider", "-p", "no:faulthandler"]
    assert pytest.main([*options, *(f"unit/test_{name}.py" for name in names)]) == 0
