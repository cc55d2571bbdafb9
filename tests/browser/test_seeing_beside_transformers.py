"""SmolVLM's answers in the browser, beside those of its publisher's weights under transformers."""

import json
import re

import pytest
from pictures import data_url, saved, shape, word

from unbraid import presets
from unbraid._site import models

COLOUR, SHAPE = "What colour is the shape?", "Is this a circle, a square or a triangle?"
WORD = "What word is written here?"
CASES = [
    (shape("circle", "red"), {COLOUR: "red", SHAPE: "circle"}),
    (shape("square", "blue", (480, 640)), {COLOUR: "blue", SHAPE: "square"}),
    (shape("triangle", "green", (512, 512)), {COLOUR: "green", SHAPE: "triangle"}),
    (word("GARDEN", (1600, 600)), {WORD: "garden"}),
]
FIGURE = {
    "properties": {
        "colour": {"enum": ["yellow", "green", "red", "blue"]},
        "shape": {"enum": ["square", "circle", "triangle"]},
    },
    "required": ["colour", "shape"],
    "type": "object",
}
MOST_TOKENS = 12


def reference_answers():
    """Each image is one tile of 512 pixels, which is what the preset shrinks it to."""
    import torch
    from transformers import AutoModelForImageTextToText, AutoProcessor

    name = presets.smolvlm_256m.convert_from
    processor = AutoProcessor.from_pretrained(name, do_image_splitting=False)
    model = AutoModelForImageTextToText.from_pretrained(name, dtype=torch.float32)
    for image, questions in CASES:
        for question in questions:
            parts = [{"type": "image"}, {"type": "text", "text": question}]
            messages = [{"role": "user", "content": parts}]
            prompt = processor.apply_chat_template(messages, add_generation_prompt=True)
            inputs = processor(text=prompt, images=[image], return_tensors="pt")
            (tokens,) = model.generate(**inputs, do_sample=False, max_new_tokens=MOST_TOKENS)
            yield processor.decode(tokens[inputs.input_ids.shape[1] :], skip_special_tokens=True)


@pytest.mark.large
def test_colours_shapes_and_printed_words(python, model_host):
    model = models.obtain("smolvlm_256m")
    for name, file in (("seeing.gguf", *model.files), ("projector.gguf", *model.projector)):
        (model_host.folder / name).symlink_to(file)
    asked = [(data_url(saved(image, "PNG")), list(questions)) for image, questions in CASES]
    found = python(f"""import json
from dataclasses import replace
files = dict(source="{model_host.url}seeing.gguf", projector="{model_host.url}projector.gguf")
engine = await load(replace(presets.smolvlm_256m, **files))
options = dict(auto_warm=False, temperature=0, max_tokens={MOST_TOKENS})
answers, figures = [], []
for image, questions in {asked!r}:
    for question in questions:
        answers.append((await Chat(engine, **options).send(question, images=[image])).content)
    if len(questions) > 1:
        figures.append(await extract(engine, "", {FIGURE!r}, images=[image]))
def note(word: str):
    "Note down a word."
chat = Chat(engine, tools=[note], temperature=0)
reply = await chat.send({WORD!r}, images=[image], tool_choice="required", max_steps=1)
json.dumps([answers, figures, [call.args for call in reply.tool_calls]])""")
    answers, figures, calls = json.loads(found)
    assert figures == [{"colour": one[COLOUR], "shape": one[SHAPE]} for _, one in CASES[:3]]
    assert [list(args) for args in calls] == [["word"]]  # It has no tool training, so any will do.
    truths = [truth for _, questions in CASES for truth in questions.values()]
    rows = list(zip(truths, answers, reference_answers(), strict=True))
    print(*rows, sep="\n")

    def is_right(truth, answer):
        return set(re.findall(r"\w+", answer.lower())) & set(truths) == {truth}

    # The reference calls each shape a triangle. Where it is right, the two have to agree.
    settled = [(truth, ours) for truth, ours, theirs in rows if is_right(truth, theirs)]
    assert len(settled) >= 5 and all(is_right(*one) for one in settled)
