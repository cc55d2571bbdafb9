"""How far next-token probabilities are from a reference's. This runs on CPython and in a page."""

import json
import math
import re
from itertools import accumulate, cycle, islice
from statistics import mean

from unbraid._backends import wllama
from unbraid._models.sources import Source


def requests(text, count):
    """Ever longer starts of a text. They grow by a word, as in decoding, and by several."""
    ends = [word.end() for word in re.finditer(r"\S+", text)]
    lengths = accumulate(islice(cycle((1, 1, 1, 2, 1, 9)), count - 1), initial=60)
    options = {"max_tokens": 1, "n_probs": 40, "temperature": 0, "stream": True}
    return [{"prompt": text[: ends[length]], **options} for length in lengths]


def probabilities(chunks):
    """Those of the likeliest tokens, from a response."""
    found = next(filter(None, (chunk["choices"][0].get("logprobs") for chunk in chunks)))
    likeliest = found["content"][0]["top_logprobs"]
    return {str(token["id"]): math.exp(token["logprob"]) for token in likeliest}


async def in_browser(url, bodies, kernels):
    """The probabilities for each request, as JSON."""
    options = {"context": 512, "device": "cpu", "threads": 2, "kernels": kernels}
    model, _ = await wllama.start(Source(url), lambda _: None, **options)
    try:
        responses = [[chunk async for chunk in model.chunks(body)] for body in bodies]
    finally:
        await model.close()
    return json.dumps([probabilities(chunks) for chunks in responses])


def on_server(url, bodies):
    """The same from llama-server."""
    import httpx

    replies = (httpx.post(f"{url}/v1/completions", json=one | {"stream": False}) for one in bodies)
    return [probabilities([reply.json()]) for reply in replies]


def distance(found, reference):
    """The mean total variation distance: 0 for the same probabilities, and 1 at most."""
    return mean(
        sum(abs(one.get(token, 0) - other.get(token, 0)) for token in {*one, *other}) / 2
        for one, other in zip(found, reference, strict=True)
    )
