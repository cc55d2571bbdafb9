"""`choose` gives the numbers that transformers gives for the same weights and prompt."""

import pytest
from llama_server import llama_server
from weights import smollm2

from unbraid import choose, connect
from unbraid._tasks.choose import Chooser

pytestmark = pytest.mark.large
LABELS = ["good", "very good", "very bad", "bad", "neither of these"]
TEXTS = ["The soup was wonderful.", "Cold food, and a rude waiter.", "We came on a Tuesday."]


def reference(model, tokenizer, prompt):
    """The product of the probabilities of each label's tokens."""
    import torch

    start, totals = tokenizer(prompt).input_ids, []
    for label in LABELS:
        tokens = torch.tensor([tokenizer(prompt + label).input_ids])
        with torch.no_grad():
            logprobs = model(tokens).logits[0, len(start) - 1 : -1].log_softmax(-1)
        totals.append(logprobs.gather(1, tokens[0, len(start) :, None]).sum())
    return dict(zip(LABELS, torch.stack(totals).softmax(0).tolist(), strict=True))


async def test_the_probabilities_agree():
    from transformers import AutoModelForCausalLM, AutoTokenizer

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    tokenizer = AutoTokenizer.from_pretrained(name)
    with llama_server(smollm2("135M", "F32"), "-np", 2) as (url, _):
        async with await connect(url) as engine:
            results = await choose(engine, TEXTS, LABELS)
    for text, chances in zip(TEXTS, results, strict=True):
        right = reference(model, tokenizer, Chooser(engine, LABELS).prompt(text).text)
        assert sorted(right.values())[-2] > 0.02  # Or else any sure answer would agree.
        assert chances == pytest.approx(right, abs=0.01)
