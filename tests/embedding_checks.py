"""What every embedder does. The same checks run in a browser and over llama-server."""

import asyncio
import math

import pytest

from unbraid import GenerationError, TextTooLongError, UsageError

POLICIES = [
    "Passwords must be changed every ninety days.",
    "Employees get 25 days of paid leave each year.",
    "The canteen opens at noon.",
]
TEXTS = [
    *POLICIES,
    "",
    "vacation",
    "WHY won't my Wi-Fi connect?! (error 0x80070005)",
    "def add(a, b):\r\n\treturn a + b  # [SEP] is a token",
    "Crème brûlée in São Paulo costs €7.50",
    "Cre\u0300me bru\u0302le\u0301e, as macOS spells it",
    "한국어 문장입니다",
    "東京は日本の首都です。ガラスのコップ",
    "नमस्ते दुनिया",
    "Привет, мой друг! Γειά σου κόσμε",
    "\ufeffnon\u00a0breaking soft\u00adhyphen \x00 \u2764\ufe0f \U0001f600",
    " ".join(POLICIES * 9),
]
"""Texts on which tokenizers tend to differ, and one that nearly fills the window."""


def cosine(one, other):
    return sum(a * b for a, b in zip(one, other, strict=True))


async def check_embedder(embedder):
    assert (embedder.dimensions, embedder.window) == (384, 256)
    await _check_vectors(embedder)
    await _check_window(embedder)
    for wrong, cause in (
        ("text", "list of texts"),
        ([1], r"texts\[0\]"),
        (["\ud800"], "surrogate"),
    ):
        with pytest.raises(UsageError, match=cause):
            await embedder.embed(wrong)
    await _check_stopping(embedder)


async def _check_vectors(embedder):
    assert await embedder.embed([]) == []
    vectors = await embedder.embed(TEXTS)
    assert [math.hypot(*vector) for vector in vectors] == pytest.approx([1] * len(TEXTS), abs=1e-4)
    backwards, (query,) = await asyncio.gather(
        embedder.embed(reversed(TEXTS[:10])), embedder.embed(["vacation"])
    )
    assert min(map(cosine, vectors[:10], backwards[::-1])) > 0.999
    assert max(range(3), key=lambda index: cosine(query, vectors[index])) == 1
    composed, decomposed = await embedder.embed(["br\u00fbl\u00e9e", "bru\u0302le\u0301e"])
    assert cosine(composed, decomposed) > 0.999
    assert [await embedder.count_tokens(text) for text in ("한", "दुनिया")] == [5, 7]


async def _check_window(embedder):
    full = "word " * 253
    assert [await embedder.count_tokens(text) for text in ("", full + "cat")] == [2, 256]
    assert cosine(*await embedder.embed([full + "cat", full + "war"])) < 0.9999
    with pytest.raises(TextTooLongError, match=r"texts\[9\] is too long") as refusal:
        await embedder.embed([*"abcdefghi", full + "two more", "after"])
    assert (refusal.value.index, refusal.value.tokens, refusal.value.window) == (9, 257, 256)
    with pytest.raises(TextTooLongError, match=r"texts\[1\]"):
        await embedder.embed(["short", full * 20_000])


async def _check_stopping(embedder):
    cancelled, cut_off = (asyncio.ensure_future(embedder.embed(POLICIES * 9999)) for _ in range(2))
    await embedder.embed(["This gets its turn."])
    cancelled.cancel()
    await embedder.embed(["So does this."])
    await embedder.close()
    for work in (cut_off, embedder.embed(["late"])):
        with pytest.raises(GenerationError, match="closed"):
            await work
