"""Whether a user gets a right answer in words, with tools on offer. It runs in a page."""

import re
from statistics import mean

import questions

from unbraid import Chat, load


async def rows(url, name):
    engine = await load(url)
    for what, asked in (("No tool fits", questions.NO_TOOL), ("From a result", questions.ONE_STEP)):
        right, read, written = 0, [], []
        for question, pattern in asked.items():
            chat = Chat(engine, tools=questions.TOOLS, auto_warm=False)
            turn = chat.send(question, temperature=0, max_tokens=70, max_steps=3)
            events = [event async for event in turn]
            has_called = any(event.kind == "tool_result" for event in events)
            is_right = has_called == (asked is questions.ONE_STEP) and bool(
                re.search(pattern, turn.result.content, re.IGNORECASE)
            )
            right += is_right
            costs = [event for event in events if event.kind == "usage"]
            read.append(sum(one.prompt_tokens - one.cached_tokens for one in costs))
            written.append(sum(one.output_tokens for one in costs))
            if not is_right:
                print(f"Wrong: {question} {chat.messages[1:]!r:.400}")
        cost = f"{mean(read[1:]):.0f} tokens read and {mean(written):.0f} written"
        yield f"{what}: right answers of {len(asked)}, {name}", right, None, cost, ""
