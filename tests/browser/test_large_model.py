"""The 1.7B model, which is the size that the README recommends."""

import pytest
from weights import smollm2

pytestmark = pytest.mark.large


def test_it_answers_from_a_passage(python, model_host):
    (model_host.folder / "large.gguf").symlink_to(smollm2("1.7B", "Q4_K_M"))
    question = "Ada keeps her boat in Tromsø and her car in Bergen. Where is her car?"
    answer = python(f"""
async with await load("{model_host.url}large.gguf", context=512) as engine:
    answer, _ = await run(engine, {question!r}, max_tokens=16, temperature=0)
answer""")
    assert "Bergen" in answer
