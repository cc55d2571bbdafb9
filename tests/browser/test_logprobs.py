"""Logprobs on wllama, whose published binaries fail on a token that is part of a character."""

import pytest


@pytest.mark.parametrize("setup", ["", "delete WebAssembly.Suspending"], ids=["usual", "compat"])
def test_the_likeliest_tokens_may_be_parts_of_characters(python, page, setup):
    page.add_init_script(setup)
    python("""engine = await load(presets.smollm2_135m, context=256)
stream = engine.complete("Tokyo is 東", grammar='root ::= "京鬱"', logprobs=20)
events = [event async for event in stream]
assert events[-1].kind == "usage", events[-1]
assert "".join(event.text for event in events if event.kind == "token") == "京鬱"
listed = [one for event in events if event.kind == "logprob" for one in event.top]
assert any(0x80 <= one.bytes[0] < 0xC0 for one in listed if one.bytes)
""")
