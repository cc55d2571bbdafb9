"""The page's half of documents.py. Each benchmark yields rows as those of in_page.py do."""

import json
import math
import random
import time
from functools import partial
from itertools import cycle, islice
from statistics import median

import js
from in_page import faster
from pyodide.code import run_js

from unbraid import load_embedder
from unbraid._documents.splitting import split
from unbraid.storage import Documents

TEXTS, ROUNDS, PASSAGES = 16, 3, 10_000
QUERIES = (
    "exception",
    "What is the value of the expression?",
    "How does a class look up an attribute that its instance does not have?",
    "When the function returns, which object is bound to the name in the module of the caller?",
)
# Gives a function that says how long the page's longest wait for a timer was, in milliseconds.
WATCH = """() => {
  let [last, longest] = [performance.now(), 0];
  function tick(now = performance.now()) {
    [last, longest] = [now, Math.max(longest, now - last)];
  }
  const timer = setInterval(tick, 4);
  return () => (clearInterval(timer), tick(), longest);
}"""


async def milliseconds(work):
    start = time.perf_counter()
    await work
    return (time.perf_counter() - start) * 1000


def samples(prose):
    words = prose.split()
    passages = list(islice(split(" ".join(words)), TEXTS))
    return {"passages": passages, "sentences": [" ".join(one.split()[:12]) for one in passages]}


async def embedding(url, prose):
    """The contestants take turns, so that a busy moment slows them alike."""
    threads = js.navigator.hardwareConcurrency
    ours, stock = [
        await load_embedder(url, device="cpu", threads=threads, kernels=kernels)
        for kernels in ("unbraid", "stock")
    ]
    module = await run_js("import(location.origin + '/peer/embed.js')")
    peers = {dtype: await module.load(dtype, threads) for dtype in ("q8", "fp32")}
    for kind, texts in samples(prose).items():
        ways = {name: partial(one.embed, texts) for name, one in (("ours", ours), ("stock", stock))}
        ways |= {
            (dtype, batch): partial(peer, json.dumps(texts), batch)
            for dtype, peer in peers.items()
            for batch in (1, 8)
        }
        rounds = [[await milliseconds(way()) for way in ways.values()] for _ in range(ROUNDS)]
        own, theirs, *others = (median(times) / TEXTS for times in zip(*rounds, strict=True))
        tokens = sum([await ours.count_tokens(text) for text in texts]) // TEXTS
        label = f"Embedding {kind} of {tokens} tokens, {threads} threads (ms each)"
        yield faster(f"{label}, beside stock wllama", own, theirs, "4x")
        best, (dtype, batch) = min(zip(others, list(ways)[2:], strict=True))
        yield faster(
            f"The same, beside transformers.js ({dtype}, {batch} at once)", own, best, "1x"
        )
    texts = samples(prose)["passages"]
    exact, rounded = [(await peers[name](json.dumps(texts), 1)).to_py() for name in ("fp32", "q8")]
    own, theirs = (min(map(math.sumprod, one, exact)) for one in (await ours.embed(texts), rounded))
    label = "Lowest cosine with the F32 model, beside transformers.js (q8)"
    yield label, f"{own:.4f}", f"{theirs:.4f}", "", "0.99"


class Instant:
    """Hands out vectors that are ready, so that only the index's own work is timed."""

    def __init__(self, vectors):
        self.vectors = cycle(vectors)

    async def embed(self, texts):
        return list(islice(self.vectors, len(texts)))


async def longest_pause(work):
    stop = run_js(WATCH)()
    await work
    return stop()


async def search(url, prose):
    async with await load_embedder(url) as embedder:
        index = await Documents("real").open(embedder)
        pause = await longest_pause(index.add(prose))
        vectors = await embedder.embed(samples(prose)["sentences"])
    yield "Longest pause of the page while 40 KB is indexed (ms)", pause, None, "", "100"

    words, draw = prose.split(), random.Random(0)
    paragraphs = (" ".join(draw.choices(words, k=70))[:690] for _ in range(PASSAGES))
    text, stored = "\n\n".join(paragraphs).replace("#", ""), Documents("large")
    index = await stored.open(Instant(vectors))
    pause = await longest_pause(index.add(text))
    count = len(await index.search("all", count=2 * PASSAGES))
    label = f"The same for {count:,} passages in one text, with embedding left out (ms)"
    yield label, pause, None, "", "100"
    times = [await milliseconds(index.search(query)) for query in QUERIES * 5]
    label = f"A search of {count:,} passages, after the query's embedding (ms)"
    yield label, median(times), None, f"the slowest of {len(times)} took {max(times):.0f}", "100"
    start = time.perf_counter()
    pause = await longest_pause(stored.open(Instant(vectors)))
    note = f"the longest pause was {pause:.0f} ms"
    yield "Opening that index from storage (s)", time.perf_counter() - start, None, note, ""
