"""Times one model in the page, under unbraid and then under stock wllama."""

import json
from statistics import median

from in_page import GREEDY, ask, load_peer, own_run, peer_run, per_token, wait

import unbraid
import unbraid.storage

TOKENS = 24


def figures(runs):
    """The first run reads the prompt, and the others find it cached."""
    return {"first_token": wait(runs[0]), "decoding": median(map(per_token, runs))}


async def measure(url, text, threads):
    messages, options = ask(text), {"max_tokens": TOKENS, **GREEDY}
    async with await unbraid.load(url, threads=threads, device="cpu") as engine:
        ours = [await own_run(engine.generate(messages, **options)) for _ in range(3)]
    await unbraid.storage.delete_model(url)
    peer = await load_peer(engine, model=url, n_gpu_layers=0)
    theirs = [await peer_run(peer.chat, messages=messages, **options) for _ in range(3)]
    await peer.close()
    prompt = {"tokens": ours[0]["usage"].prompt_tokens, "prompt": engine.prompt(messages).text}
    return json.dumps({"ours": figures(ours), "stock": figures(theirs), **prompt})
