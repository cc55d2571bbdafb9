"""`choose`, on scripts and on a model whose probabilities are known."""

import asyncio
import math

import pytest
from families import FAMILIES

from unbraid import Engine, Logprob, Preset, Usage, UsageError, choose
from unbraid._backends.protocol import ModelInfo
from unbraid._decoding.matching import State
from unbraid._decoding.requests import Chunk
from unbraid.testing import TEMPLATE, ScriptedEngine


class Known:
    """A model with a table of the tokens that follow each start of its label."""

    def __init__(self, table):
        self.table, self.requests, self.busy, self.most_busy = table, [], set(), 0

    async def complete(self, request):
        self.requests.append(request)
        self.busy.add(request.slot)
        await asyncio.sleep(0)
        self.most_busy = max(self.most_busy, len(self.busy))
        self.busy.remove(request.slot)
        chances = sorted(self.table[request.written].items(), key=lambda pair: -pair[1])
        tokens = [Logprob(text, math.log(chance), text.encode()) for text, chance in chances]
        token = next(one for one in tokens if State.of(request.constraint).after(one.text))
        token.top = tuple(tokens[: request.logprobs])
        yield Chunk(token.text, Usage(), token)


def known(table, slots=1):
    return Engine(Known(table), ModelInfo(TEMPLATE, 4096, slots=slots), Preset("known"))


async def test_each_whole_label_counts_even_if_it_starts_as_another_does():
    engine = known(
        {
            "": {"very": 0.5, "good": 0.2, "goods": 0.2, "ba": 0.1},
            "very": {" good": 0.6, " bad": 0.2, '".': 0.1, " odd": 0.1},
            "ba": {"d": 0.5, "sic": 0.5},
        }
    )
    chances = await choose(engine, "Hm.", ["bad", "very", "very bad", "very good", "good"])
    right = {"very good": 0.3, "good": 0.2, "very bad": 0.1, "bad": 0.05, "very": 0.05}
    assert chances == pytest.approx({label: one / 0.7 for label, one in right.items()})
    assert next(iter(chances)) == "very good"


async def test_labels_that_the_model_would_not_think_of_are_still_compared():
    engine = known({"": {f"other{n}": 0.009 for n in range(100)} | {"yes": 3e-6, "no": 1e-6}})
    assert await choose(engine, "Hm.", ["no", "yes"]) == pytest.approx({"yes": 0.75, "no": 0.25})


async def test_a_label_is_found_behind_a_likelier_token_that_only_starts_it():
    others = {f"other{n}": 0.009 for n in range(100)}
    engine = known({"": others | {"b": 0.01, "good": 0.003, "bad": 0.001}, "b": {"ad": 1e-9}})
    chances = await choose(engine, "Hm.", ["good", "bad"])
    assert chances == pytest.approx({"good": 0.75, "bad": 0.25})


async def test_many_texts_share_their_instructions_and_use_every_slot():
    engine = known({"": {"yes": 0.6, "no": 0.2}}, slots=3)
    results = await choose(engine, list("abcde"), {"yes": "It agrees.", "no": ""})
    assert results == [pytest.approx({"yes": 0.75, "no": 0.25})] * 5
    backend = engine.queue.backend
    assert (backend.most_busy, len(backend.requests)) == (3, 5)
    (start,) = {request.text.partition("<|turn|>user")[0] for request in backend.requests}
    assert '- "yes": It agrees.\n- "no"<' in start


async def test_a_label_that_spells_a_control_token_is_scored_by_its_number():
    engine = known({"": {"1": 0.1, "2": 0.4}})
    assert await choose(engine, "Hm.", ["a", "<|end|>"]) == pytest.approx(
        {"a": 0.2, "<|end|>": 0.8}
    )


@pytest.mark.parametrize("family", FAMILIES)
async def test_a_script_chooses_under_any_template(family):
    engine = ScriptedEngine(["very bad", "good"], chat_template=FAMILIES[family])
    results = await choose(engine, ["a", "b"], ["good", "very good", "very bad"])
    assert [next(iter(one.items())) for one in results] == [("very bad", 1), ("good", 1)]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [("yes", "a list"), ([], "not empty"), (["a", 1], "strings"), (["a", "a"], "'a' twice")],
)
async def test_wrong_labels_are_refused(labels, cause):
    with pytest.raises(UsageError, match=cause):
        await choose(ScriptedEngine([]), "Hm.", labels)


async def test_instructions_reach_the_model_and_none_adds_nothing():
    engine = ScriptedEngine(["yes", "yes"])
    for instructions in ("Is it urgent?", None):
        await choose(engine, "Hm.", ["yes", "no"], instructions=instructions)
    assert engine.prompts[0].replace("Is it urgent? ", "") == engine.prompts[1] != engine.prompts[0]
