"""`extract` and `choose` beside wllama's `response_format`, in the page.

The peer gets the same schema and descriptions in a system message, which it caches too. The first
text of a run also pays for the instructions, so it is left out of the times.
"""

import json
import time
from dataclasses import astuple
from itertools import pairwise
from statistics import mean

import records
from in_page import ask, faster, load_peer, peer_run

import unbraid
from unbraid._tools.answer import Answer

BOOKING = Answer(records.Booking).schema
LABEL = {
    "type": "object",
    "required": ["label"],
    "properties": {"label": {"enum": [*records.LABELS]}},
}


async def own(task, engine, texts, wanted):
    ends = []
    results = await task(
        engine, texts, wanted, on_progress=lambda *_: ends.append(time.perf_counter())
    )
    return results, mean(later - end for end, later in pairwise(ends))


async def peers(peer, texts, schema, system):
    wanted = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
    runs = []
    for text in texts:
        messages = [{"role": "system", "content": system}, *ask(text)]
        runs.append(await peer_run(peer.chat, messages=messages, response_format=wanted))
    values = [json.loads(run["text"][run["text"].index("{") :].rstrip("`\n")) for run in runs]
    return values, mean(run["end"] - run["start"] for run in runs[1:])


async def both(url, task, texts, wanted, schema, system):
    """The results and the time for a text: ours, and then the peer's."""
    async with await unbraid.load(url, context=1024) as engine:
        ours = await own(task, engine, [*texts], wanted)
    peer = await load_peer(engine, model=url)
    theirs = await peers(peer, texts, schema, system)
    await peer.close()
    return *ours, *theirs


def fields_right(values):
    pairs = zip(values, records.EMAILS.values(), strict=True)
    return sum(str(a) == str(b) for got, right in pairs for a, b in zip(got, right, strict=False))


def labels_right(labels):
    return sum(map(str.__eq__, labels, records.TICKETS.values()))


async def extract(url, name):
    system = f"Extract the booking as JSON with this schema: {json.dumps(BOOKING)}"
    job = unbraid.extract, records.EMAILS, records.Booking, BOOKING, system
    bookings, seconds, objects, peer_seconds = await both(url, *job)
    keys = BOOKING["properties"]
    ours = fields_right(() if isinstance(one, Exception) else astuple(one) for one in bookings)
    theirs = fields_right([one[key] for key in keys] for one in objects)
    yield f"Fields right of {len(objects) * len(keys)}, {name}", ours, theirs, "", "no fewer"
    yield faster(f"Time for a record, {name} (s)", seconds, peer_seconds, "2x")


async def choose(url, name):
    system = f"Give the text's label as JSON. The labels: {json.dumps(records.LABELS)}"
    job = unbraid.choose, records.TICKETS, records.LABELS, LABEL, system
    results, seconds, objects, peer_seconds = await both(url, *job)
    ours = labels_right(next(iter(one)) for one in results)
    theirs = labels_right(one["label"] for one in objects)
    yield f"Labels right of {len(objects)}, {name}", ours, theirs, "", "no fewer"
    yield faster(f"Time for a label, {name} (s)", seconds, peer_seconds, "2x")
