"""What fits the context is shown, whatever happened before."""

import itertools

import pytest
from helpers import call, collect

from unbraid import Chat, ContextTrimmed
from unbraid.testing import ScriptedEngine


def talking(context, outputs=()):
    return ScriptedEngine(itertools.chain(outputs, itertools.repeat("Yes.")), context=context)


def turns(count, words=5):
    texts = (f"Turn {number}. " + "word " * words for number in range(count))
    pairs = (({"role": "user", "content": one}, {"role": "assistant"}) for one in texts)
    return [message for pair in pairs for message in pair]


async def trims(turn):
    return [event for event in await collect(turn) if event.kind == "context_trimmed"]


async def test_a_history_that_is_replaced_after_a_trim_is_shown():
    engine = talking(400)
    chat = Chat(engine, messages=turns(40))
    assert await trims(chat.send("More."))
    chat.messages[:] = [{"role": "user", "content": "A summary."}, {"role": "assistant"}]
    assert await trims(chat.send("And now?")) == [ContextTrimmed(0)]
    assert "A summary." in engine.prompts[-1]


async def test_a_cut_that_is_too_deep_for_an_edited_history_moves_back():
    engine = talking(1000)
    chat = Chat(engine, messages=turns(100))
    (first,) = await trims(chat.send("More."))
    del chat.messages[first.dropped + 2 :]
    (second,) = await trims(chat.send("More."))
    assert second.dropped < first.dropped
    assert len(engine.prompts[-1]) // 4 > 450


async def test_one_dense_turn_does_not_make_the_next_look_long():
    async def count_tokens(text, images=()):
        return sum(3 if ord(char) > 255 else 0.25 for char in text).__ceil__()

    engine = talking(2048)
    engine.queue.backend.count_tokens = count_tokens
    chat = Chat(engine)
    await chat.send("畑" * 150)
    await chat.send("畑" * 150)
    assert await trims(chat.send("word " * 400)) == []
    assert await trims(chat.send("word " * 400))


async def test_a_large_system_message_leaves_the_last_turn_in_view():
    engine = talking(2000)
    chat = Chat(engine, system="rule" * 1520)
    for number in range(40):
        await chat.send(f"Turn {number}.")
        assert number == 0 or f"Turn {number - 1}." in engine.prompts[-1]
    assert "Turn 0." not in engine.prompts[-1]


async def test_a_later_system_message_stays_with_the_users_message_that_follows_it():
    engine = talking(400)
    chat = Chat(engine, messages=[*turns(1, words=200), {"role": "system", "content": "Rhyme."}])
    assert await trims(chat.send("word " * 100)) == [ContextTrimmed(2)]
    assert "Rhyme." in engine.prompts[-1]


async def test_a_very_long_history_is_trimmed_before_it_is_rendered():
    engine = talking(2048)
    rendered, prompt = [], engine.prompt
    engine.prompt = lambda shown, **options: rendered.append(len(shown)) or prompt(shown, **options)
    await Chat(engine, messages=turns(2000), auto_warm=False).send("More.")
    assert "Turn 1999." in engine.prompts[-1]
    assert max(rendered) < 400


async def test_a_trim_is_deep_so_that_the_next_prompts_start_alike():
    engine = talking(1000)
    chat = Chat(engine)
    events = [event for n in range(120) for event in await trims(chat.send(f"Turn {n}."))]
    assert 3 < len(events) < 10
    assert all(500 - 30 < len(prompt) // 4 <= 750 for prompt in engine.prompts[60:])


@pytest.mark.parametrize("size", [5_000, 5_000_000])
async def test_a_result_too_big_for_the_context_is_shortened_in_the_prompt_alone(size):
    def fetch():
        return "START" + "x" * size + "END"

    engine = talking(1000, ["Hello.", call("fetch")])
    chat = Chat(engine, tools=[fetch])
    await chat.send("My name is Kit.")
    assert await trims(chat.send("Fetch it.")) == [ContextTrimmed(0, ("call00001",))]
    assert await trims(chat.send("Thanks.")) == []
    for prompt in engine.prompts[2:]:
        assert all(text in prompt for text in ("Kit", "START", "x" * 500, "left out", "END"))
    assert chat.messages[4]["content"] == fetch()


async def test_a_large_result_that_fits_is_shown_whole():
    def fetch():
        return "x" * 2400

    engine = talking(1000, [call("fetch")])
    assert await trims(Chat(engine, tools=[fetch]).send("Fetch it.")) == []
    assert fetch() in engine.prompts[-1]
