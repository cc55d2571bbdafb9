"""What the OpenAI client adds to `engine.respond`. It runs in a page.

The model is a `ReplayEngine`, which takes no time, so the difference is all the client's.
"""

import gc
import time
from itertools import repeat

from helpers import HELLO, TOOLS

from unbraid.openai import client
from unbraid.testing import ReplayEngine

SENTENCE = "The kettle is on, and the tea will be ready in a moment. "
TURN = [{"role": "user", "content": SENTENCE * 4}, {"role": "assistant", "content": SENTENCE * 8}]
LONG_TEXT = SENTENCE * 280
LONG_CALL = '<tool_call>{"name": "jot", "arguments": {"text": "' + LONG_TEXT + '"}}</tool_call>'
CASES = {
    "A one-line reply": (HELLO, SENTENCE, {}),
    "A reply of 4,000 tokens": (HELLO, LONG_TEXT, {}),
    "A call of 4,000 tokens": (HELLO, LONG_CALL, {"tools": TOOLS}),
    "A history of 200 turns": (TURN * 200 + HELLO, SENTENCE, {}),
}


async def milliseconds(messages, output, options, repeats=5):
    """The least time for `respond`, for a whole completion and for a streamed one."""
    engine = ReplayEngine(repeat(output), context=10**6)
    create = client(engine).chat.completions.create

    async def streamed():
        async for _ in await create(model="any", messages=messages, stream=True, **options):
            pass

    ways = (
        lambda: engine.respond(messages, **options),
        lambda: create(model="any", messages=messages, **options),
        streamed,
    )
    times = [[] for _ in ways]
    for _ in range(repeats):
        for way, found in zip(ways, times, strict=True):
            gc.collect()
            start = time.perf_counter()
            await way()
            found.append((time.perf_counter() - start) * 1000)
    return [round(min(found), 1) for found in times]


async def rows():
    engine, start = ReplayEngine([SENTENCE]), time.perf_counter()
    await client(engine).chat.completions.create(model="any", messages=HELLO)
    yield "The first request, which imports openai (s)", time.perf_counter() - start, None, "", ""
    for name, case in CASES.items():
        direct, whole, streamed = await milliseconds(*case)
        yield f"{name}, whole (ms)", whole, direct, f"{whole - direct:+.1f}", ""
        yield f"{name}, streamed (ms)", streamed, direct, f"{streamed - direct:+.1f}", ""
