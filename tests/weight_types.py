"""Compares unbraid's kernels and the stock ones with an F32 model, on each weight type."""

import json
from pydoc_data.topics import topics

import nearness
from llama_server import llama_server
from weights import CONVERTED, smollm2

from unbraid._kernels.weights import TYPES

NAMES = [type.name for type in TYPES]
TEXT = " ".join(topics["objects"].split())
REQUESTS = nearness.requests(TEXT, 32)


def model(name):
    """The starter with weights of this type.

    A K type needs rows of a multiple of 256, which only `ffn_down` has. The rest is then Q8_0.
    """
    if name in CONVERTED:
        return smollm2("135M", name)
    if name.endswith("_K"):
        return smollm2("135M", "Q8_0", "--tensor-type", f"ffn_down={name}")
    return smollm2("135M", name, "--pure")


def reference():
    """Native llama.cpp, with F32 weights and an F32 cache."""
    with llama_server(model("F32"), "-ctk", "f32", "-ctv", "f32", "-fa", "off") as (url, _):
        return nearness.on_server(url, REQUESTS)


def distance(python, url, expected, kernels="unbraid"):
    """For the model at a URL. `python` runs code in a page."""
    bodies = REQUESTS[: len(expected)]
    found = python(f"import nearness\nawait nearness.in_browser({url!r}, {bodies!r}, {kernels!r})")
    return nearness.distance(json.loads(found), expected)
