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
from in_page import ask, load_peer, peer_run

import unbraid
from unbraid._tools.answer import Answer

BOOKING = Answer(records.Booking).schema
LABEL = {
    "type": "object",
    "required": ["label"],
    "properties": {"label": {"enum": [*records.LABELS]}},
}
PEER_JOBS = (
    (
        records.EMAILS,
        BOOKING,
        f"Extract the booking as JSON with this schema: {json.dumps(BOOKING)}",
    ),
    (
        records.TICKETS,
        LABEL,
        f"Give the text's label as JSON. The labels: {json.dumps(records.LABELS)}",
    ),
)


def fields_right(values):
    pairs = zip(values, records.EMAILS.values(), strict=True)
    return sum(str(a) == str(b) for got, right in pairs for a, b in zip(got, right, strict=False))


def labels_right(labels):
    return sum(map(str.__eq__, labels, records.TICKETS.values()))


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


async def rows(url, name):
    async with await unbraid.load(url, context=1024) as engine:
        bookings, extracting = await own(
            unbraid.extract, engine, [*records.EMAILS], records.Booking
        )
        chances, choosing = await own(unbraid.choose, engine, [*records.TICKETS], records.LABELS)
    peer = await load_peer(engine, model=url)
    (objects, peer_extracting), (labels, peer_choosing) = [
        await peers(peer, *job) for job in PEER_JOBS
    ]
    await peer.close()

    ours = fields_right(() if isinstance(one, Exception) else astuple(one) for one in bookings)
    theirs = fields_right([one[key] for key in BOOKING["properties"]] for one in objects)
    yield (
        f"Fields right of {len(objects) * len(BOOKING['properties'])}, {name}",
        ours,
        theirs,
        "",
        "no fewer",
    )
    ours = labels_right(next(iter(one)) for one in chances)
    theirs = labels_right(one["label"] for one in labels)
    yield f"Labels right of {len(labels)}, {name}", ours, theirs, "", "no fewer"
    for what, ours, theirs in (
        ("record", extracting, peer_extracting),
        ("label", choosing, peer_choosing),
    ):
        yield f"Time for a {what}, {name} (s)", ours, theirs, f"{theirs / ours:.1f}x", "2x"
