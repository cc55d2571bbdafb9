"""The engine's own benchmarks, in the page."""

from statistics import median

from in_page import GREEDY, STARTER, ask, faster, load_peer, own_run, peer_run, per_token

import unbraid
from unbraid._models import tuning
from unbraid._models.gguf import Header


def tuned_settings(engine, cache_values=30 * 3 * 128):
    header = Header("", "", "", frozenset(), 0, cache_values, 64, 1)
    on_gpu = engine.device == "webgpu"
    return tuning.settings(header, STARTER.size, engine.context, engine.threads, on_gpu)


async def decode(inputs):
    async with await unbraid.load(STARTER) as engine:
        peer = await load_peer(engine)
        for characters, goal in ((0, "1x"), (4200, "2x"), (8500, "1x")):
            messages = ask(
                inputs["prose"][5000:][:characters] + "\n\nWrite a long story about a fox."
            )
            ours, theirs = [], []
            for _ in range(3):
                ours.append(await own_run(engine.generate(messages, max_tokens=40, **GREEDY)))
                theirs.append(await peer_run(peer.chat, messages=messages, max_tokens=40))
            size = ours[0]["usage"].prompt_tokens
            times = (median(map(per_token, runs)) for runs in (ours, theirs))
            yield faster(f"Decoding at {size:,} tokens of context (ms a token)", *times, goal)
        await peer.close()


CAPITALS = """France Paris, Japan Tokyo, Italy Rome, Spain Madrid, Egypt Cairo,
Peru Lima, Cuba Havana,
Kenya Nairobi, Norway Oslo, Greece Athens, Canada Ottawa, Poland Warsaw, Austria Vienna,
Turkey Ankara, Ireland Dublin, Hungary Budapest, Chile Santiago, Thailand Bangkok,
Australia Canberra, Vietnam Hanoi"""


async def quality(inputs):
    async with await unbraid.load(STARTER) as engine:
        variants = {
            "default": {},
            "f32": tuned_settings(engine),
            "q8_0": tuned_settings(engine, 10**5),
        }
        right = dict.fromkeys(variants, 0)
        for name, settings in variants.items():
            peer = await load_peer(engine, **settings)
            for country, capital in map(str.split, CAPITALS.split(",")):
                prompt = engine.prompt(ask(f"What is the capital of {country}?")).text
                right[name] += (
                    capital in (await peer_run(peer.raw, prompt=prompt, max_tokens=12))["text"]
                )
            await peer.close()
    for name in ("f32", "q8_0"):
        yield (
            f"Capitals named rightly of 20, {name} cache",
            right[name],
            right["default"],
            "",
            "no worse",
        )
