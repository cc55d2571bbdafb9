"""Times two questions about each of some images, under unbraid and then under stock wllama."""

import json
from dataclasses import replace
from statistics import median

from in_page import GREEDY, PEER, own_run, peer_run, wait
from pyodide.code import run_js

import unbraid

FIRST, SECOND = "What word is written here?", "What colour is it?"
OPTIONS = {"max_tokens": 8, **GREEDY}
# wllama takes an image as an ArrayBuffer, which cannot cross as JSON.
STOCK = f"""async (model, projector, n_threads) => {{
  const script = location.origin + "/unbraid/vendor/wllama.js";
  const {{ Wllama, LoggerWithoutDebug }} = await import(script);
  const wllama = new Wllama({{ default: "stock/wllama.wasm" }}, {{ logger: LoggerWithoutDebug }});
  const files = await Promise.all([model, projector].map(async (url) => (await fetch(url)).blob()));
  await wllama.loadModel(files, {{ n_ctx: 4096, n_threads, n_gpu_layers: 0 }});
  const createChatCompletion = async (options) => {{
    const [image] = options.messages[0].content;
    image.data = await (await fetch(image.url)).arrayBuffer();
    return wllama.createChatCompletion(options);
  }};
  return (await {PEER}).wrap({{ createChatCompletion, exit: () => wllama.exit() }});
}}"""


async def ours(engine, photo):
    chat = unbraid.Chat(engine, auto_warm=False)
    first = await own_run(chat.send(FIRST, images=[photo], **OPTIONS))
    return first, await own_run(chat.send(SECOND, **OPTIONS))


async def stock(peer, photo):
    parts = [{"type": "image", "url": photo}, {"type": "text", "text": FIRST}]
    messages = [{"role": "user", "content": parts}]
    first = await peer_run(peer.chat, messages=messages, **OPTIONS)
    messages += [{"role": "assistant", "content": first["text"]}]
    messages += [{"role": "user", "content": SECOND}]
    return first, await peer_run(peer.chat, messages=messages, **OPTIONS)


def figures(runs):
    first, second = (median(map(wait, column)) for column in zip(*runs, strict=True))
    return {"first": first, "second": second}


async def measure(model, projector, photos):
    preset = replace(unbraid.presets.smolvlm_256m, source=model, projector=projector)
    async with await unbraid.load(preset, images=True, device="cpu") as engine:
        own = [await ours(engine, photo) for photo in photos]
    peer = await run_js(STOCK)(model, projector, engine.threads)
    theirs = [await stock(peer, photos[0])]  # It takes long enough for one run to be steady.
    await peer.close()
    print("Answers:", [first["text"] for first, _ in own + theirs])
    return json.dumps({"ours": figures(own), "stock": figures(theirs), "threads": engine.threads})
