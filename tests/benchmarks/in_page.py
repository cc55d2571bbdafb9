"""The benchmarks that run in the page. Each yields rows of (what, ours, peer, result, goal)."""

import asyncio
import json
import re
import time
from statistics import median

import errands
import js
from helpers import HELLO, collect
from pyodide.code import run_js

import unbraid
from unbraid import Chat, Tool, format_chat

STARTER = unbraid.presets.smollm2_135m
PEER = "import(location.origin + '/peer.js')"
GREEDY = {"temperature": 0}
NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}


def ask(text):
    return [{"role": "user", "content": text}]


def faster(what, ours, theirs, goal):
    return what, ours, theirs, f"{theirs / ours:.1f}x", goal


async def load_peer(engine, **settings):
    module = await run_js(PEER)
    settings = {"n_ctx": engine.context, "n_threads": engine.threads, **settings}
    return await module.load(js.JSON.parse(json.dumps(settings)))


async def peer_run(method, **options):
    return json.loads(await method(json.dumps(GREEDY | options)))


async def own_run(stream):
    run = {"start": time.perf_counter(), "times": [], "text": ""}
    async for event in stream:
        assert event.kind != "error", event
        if event.kind == "usage":
            run |= {"tokens": event.output_tokens, "usage": event}
        else:
            run["times"].append(time.perf_counter())
            run["text"] += event.text if event.kind == "token" else ""
    return run | {"end": time.perf_counter()}


def wait(run):
    return run["times"][0] - run["start"]


def per_token(run):
    return (run["end"] - run["times"][0]) / (run["tokens"] - 1) * 1000


async def first_token(inputs):
    source, tools = inputs["templates"]["JSON"], [Tool(one).definition for one in errands.TOOLS]
    first, second = "Tell me a long story about a fox.", "What is the capital of France?"
    options = {"tools": tools, **NO_THINKING}
    # Warming is started by hand, so that it never runs while the peer is timed.
    own = {"tools": errands.TOOLS, "enable_thinking": False, "auto_warm": False}
    async with await unbraid.load(STARTER, chat_template=source) as engine:
        peer = await load_peer(engine, chat_template=source)
        cold = {"ours": [], "theirs": []}
        for number in range(3):  # A different start each time, so that nothing is cached.
            system = f"{number} is your number."
            chat = Chat(engine, system=system, **own)
            cold["ours"].append(wait(await own_run(chat.send(first, max_tokens=8, **GREEDY))))
            messages = [{"role": "system", "content": system}, *ask(first)]
            cold["theirs"].append(
                wait(await peer_run(peer.chat, messages=messages, max_tokens=8, **options))
            )
        ours, theirs = median(cold["ours"]), median(cold["theirs"])
        yield (
            "First token, six tools, no idle time (s)",
            ours,
            theirs,
            f"{ours / theirs - 1:+.0%}",
            "+5%",
        )

        chat = Chat(engine, system="Be kind.", **own)
        messages = [{"role": "system", "content": "Be kind."}]
        for what, text, goal in (("first turn", first, "10x"), ("next turn", second, "3x")):
            started = time.perf_counter()
            await chat.warm()
            idle = time.perf_counter() - started
            ours = await own_run(chat.send(text, max_tokens=120, max_steps=1, **GREEDY))
            messages += ask(text)
            theirs = await peer_run(peer.chat, messages=messages, max_tokens=120, **options)
            messages.append({"role": "assistant", "content": theirs["text"]})
            what = f"First token, six tools, {what}, after {idle:.1f} s idle (s)"
            yield faster(what, wait(ours), wait(theirs), goal)
        await peer.close()


async def forced_call(inputs):
    source, tool = inputs["templates"]["JSON"], Tool(errands.book_table)
    options = {"tool_choice": "required", "max_tokens": 200}
    async with await unbraid.load(STARTER, chat_template=source) as engine:
        peer = await load_peer(engine, chat_template=source)
        ours, theirs = [], []
        for text in errands.REQUESTS[errands.book_table]:
            chat = Chat(engine, tools=[tool], enable_thinking=False, auto_warm=False)
            ours.append(await own_run(chat.send(text, max_steps=1, **options, **GREEDY)))
            theirs.append(
                await peer_run(
                    peer.chat, messages=ask(text), tools=[tool.definition], **options, **NO_THINKING
                )
            )
        theirs = [one for one in theirs if one["reason"] == "tool_calls"]  # Some never finish.
        times = (median(one["end"] - one["times"][0] for one in runs) for runs in (ours, theirs))
        yield faster("First token to a finished three-argument forced call (s)", *times, "2x")
        await peer.close()


async def overhead(inputs):
    async with await unbraid.load(STARTER) as engine:
        # The very same wllama, since two instances differ by more than what is being measured.
        backend = engine.queue.backend
        peer = (await run_js(PEER)).wrap(backend.transport._handle.wllama)
        messages = ask("Write a long story about a fox.")
        body = backend.body_of(
            engine.demands(max_tokens=50, **GREEDY).request(engine.prompt(messages))
        )
        ours, theirs = [], []
        for _ in range(20):
            chat = Chat(engine, auto_warm=False)
            ours.append(await own_run(chat.send(messages[0]["content"], max_tokens=50, **GREEDY)))
            theirs.append(await peer_run(peer.raw, **body))
        ours, theirs = (
            median((one["end"] - one["start"]) / one["tokens"] * 1000 for one in runs)
            for runs in (ours, theirs)
        )
        what = "`Chat` against raw wllama with equal settings (ms a token)"
        yield what, ours, theirs, f"{ours / theirs - 1:+.1%}", "+2%"

        reading = asyncio.ensure_future(collect(engine.generate(ask(inputs["prose"][:9000]))))
        await asyncio.sleep(3)
        reading.cancel()
        run = await own_run(engine.generate(messages, max_tokens=1))
        stop = wait(run) - run["usage"].prefill_ms / 1000
        yield "Stopping while the prompt is read (s)", stop, None, "", "about 1 s"


async def valid_calls(inputs):
    tools = {one.__name__: Tool(one) for one in errands.TOOLS}

    def is_valid(result):
        return (
            len(result.tool_calls) == 1
            and not result.invalid_calls
            and all(
                call.name in tools and not tools[call.name].problem(call.args)
                for call in result.tool_calls
            )
        )

    for name, source in {"the starter's own": None, **inputs["templates"]}.items():
        valid = right = 0
        async with await unbraid.load(STARTER, chat_template=source) as engine:
            for wanted, texts in errands.REQUESTS.items():
                for text in texts:
                    offer = {"tools": tools.values(), "enable_thinking": False}
                    turn = engine.respond(
                        ask(text), tool_choice="required", max_tokens=200, seed=1, **offer
                    )
                    result = await turn
                    valid += is_valid(result)
                    right += [call.name for call in result.tool_calls] == [wanted.__name__]
                    if not is_valid(result):
                        print("Not valid:", repr(turn.raw))
        yield f"Valid forced calls of 30, {name} template", valid, None, f"right tool {right}", ""


async def detection(inputs):
    times = {}
    for name, source in inputs["all_templates"].items():
        started = time.perf_counter()
        format_chat(source, HELLO)
        times[name] = (time.perf_counter() - started) * 1000
    started = time.perf_counter()
    format_chat(source, HELLO)
    again = (time.perf_counter() - started) * 1000
    worst = max(times, key=times.get)
    result = f"median {median(times.values()):.0f}, cached {again:.1f}"
    yield (
        f"Detecting a format, worst of {len(times)}: {worst} (ms)",
        times[worst],
        None,
        result,
        "300 ms",
    )


async def rendering(inputs):
    from demo.transcript import Reply

    js.document.body.innerHTML = (
        '<link rel="stylesheet" href="demo.css"><main><div id="scroller"><div id="transcript">'
    )
    for kind, text in (("prose", inputs["prose"]), ("one code block", "```\n" + inputs["code"])):
        reply, frames = Reply(), []
        for frame in re.findall(r".{1,40}", text[:40_000], re.DOTALL):
            started = time.perf_counter()
            for token in re.findall(r".{1,4}", frame, re.DOTALL):
                reply.show(unbraid.Token(token))
            reply.draw()
            frames.append((time.perf_counter() - started) * 1000)
        reply.article.remove()
        what = f"Demo, 10,000 tokens of {kind}: a frame near the end (ms)"
        yield what, median(frames[-50:]), None, f"{median(frames[5:55]):.1f} at the start", ""
