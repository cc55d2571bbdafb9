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
    (word("Window", colour="blue"), {WORD: "window"}),
]
MOST_TOKENS = 12


def reference_answers():
    """Each image is one tile, as in llama.cpp with this projector."""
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
    answers = python(f"""import json
engine = await load("{model_host.url}seeing.gguf", projector="{model_host.url}projector.gguf")
options = dict(auto_warm=False, temperature=0, max_tokens={MOST_TOKENS})
json.dumps([
    (await Chat(engine, **options).send(question, images=[image])).content
    for image, questions in {asked!r}
    for question in questions
])""")
    truths = [truth for _, questions in CASES for truth in questions.values()]
    rows = list(zip(truths, json.loads(answers), reference_answers(), strict=True))
    print(*rows, sep="\n")
    for truth, *both in rows:
        named = [set(re.findall(r"\w+", answer.lower())) & set(truths) for answer in both]
        assert named == [{truth}, {truth}]
