"""`connect`, against a real llama-server."""

from contextlib import aclosing
from functools import partial

import pytest
from contract import CHECKS, STORY, ask, run, verify, weather
from helpers import collect
from hosts import static_host
from llama_server import free_port, llama_server

from unbraid import Chat, LoadError, connect


@pytest.mark.parametrize("name", CHECKS)
async def test_contract(server_url, name):
    await verify(name, partial(connect, server_url))


async def test_a_key_is_sent_and_never_shown(starter, caplog):
    caplog.set_level(0)
    with llama_server(starter, "--api-key", "sesame") as (url, _):
        with pytest.raises(LoadError, match="refused the API key") as refusal:
            await connect(url, api_key="barley")
        async with await connect(url, api_key="sesame") as engine:
            chat = Chat(engine)
            assert (await chat.send("Hi", max_tokens=2)).content
    assert "barley" not in str(refusal.value)
    assert "sesame" not in chat.to_json() + repr(vars(engine)) + caplog.text


async def test_a_router_runs_the_model_that_is_named(starter, tmp_path):
    for name in ("first", "second one"):
        (tmp_path / f"{name}.gguf").symlink_to(starter)
    with llama_server(tmp_path, context=512) as (url, _):
        for name, cause in ((None, "which model"), ("third", "no model 'third'")):
            with pytest.raises(LoadError, match=f"{cause}.*'first', 'second one'"):
                await connect(url, model=name)
        async with await connect(url, model="second one") as engine:
            assert (engine.preset.name, engine.context) == ("second one", 512)
            assert (await run(engine, "Hi", grammar='root ::= "ok"'))[0] == "ok"


async def test_a_reply_stays_in_one_of_several_slots(starter):
    with llama_server(starter, "-np", 3, "--cache-ram", 0) as (url, _):
        async with await connect(url) as engine:
            backend, costs = engine.queue.backend, {}
            complete = backend.complete

            async def watched(request):
                async with aclosing(complete(request)) as chunks:
                    async for chunk in chunks:
                        costs[request.written] = chunk.usage
                        yield chunk

            backend.complete = watched
            options = {"tool_choice": "required", "temperature": 0, "max_tokens": 60}
            await engine.respond(ask("Rain in Oslo for 3 days?"), tools=[weather], **options)
    first, *later = costs.values()
    assert (first.cached_tokens, first.prompt_tokens > 100, len(later) > 1) == (0, True, True)
    assert all(usage.cached_tokens > 100 for usage in later)


async def test_a_servers_own_penalties_are_known(starter):
    with llama_server(starter, "--presence-penalty", 1.5) as (url, _):
        async with await connect(url) as engine:
            assert engine.preset.sampling == {"presence_penalty": 1.5}


async def test_bos_is_not_doubled(starter):
    source = "{{ bos_token }}{{ messages[0].content }}"
    adding_bos = "--override-kv", "tokenizer.ggml.add_bos_token=bool:true"
    with llama_server(starter, *adding_bos) as (url, _):
        async with await connect(url, chat_template=source) as engine:
            assert (await run(engine, "Hi", max_tokens=1))[1].prompt_tokens == 2


async def test_a_server_that_is_down_loading_or_something_else(tmp_path):
    with pytest.raises(LoadError, match="cannot be reached"):
        await connect(f"http://127.0.0.1:{free_port()}")
    with static_host(tmp_path) as host:
        with pytest.raises(LoadError, match="does not answer as llama-server"):
            await connect(host.url)
        host.status = 503
        with pytest.raises(LoadError, match="still loading"):
            await connect(host.url)


async def test_a_server_that_dies_in_mid_reply_leaves_the_history(starter):
    with llama_server(starter) as (url, process):
        chat = Chat(await connect(url), auto_warm=False)
        turn = chat.send(STORY, grammar='root ::= "a " root')
        await anext(turn)
        process.kill()
        assert "cut off" in (await collect(turn))[-1].message
    assert chat.messages[1]["content"].startswith("a")
    assert "cannot be reached" in (await collect(chat.send("Hello?")))[-1].message
    assert [message["role"] for message in chat.messages] == ["user", "assistant"] * 2
