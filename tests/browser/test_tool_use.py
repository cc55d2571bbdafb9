"""The 1.7B model picks its own tools in a page, as the README says."""

import subprocess
import sys

import pytest
from manual import examples

pytestmark = pytest.mark.large
GREEDY = "import unbraid\nunbraid.presets.smollm2_1_7b.sampling['temperature'] = 0\n"
NO_TOOL_FITS = """
reply = await chat.send("Thanks. What is the capital of Japan?", temperature=0, max_tokens=20)
print(len(chat.messages), reply.content)
"""


def test_the_readmes_example_chooses_calls_and_answers_and_then_declines(tmp_path):
    (example,) = examples("large").values()
    (tmp_path / "hello.py").write_text(GREEDY + example + NO_TOOL_FITS, encoding="utf-8")
    command = [sys.executable, "-m", "unbraid", "run", "hello.py", "--model", "smollm2_1_7b"]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True, timeout=900)
    call, result, *answer, declined = printed.splitlines()
    assert "name='weather', args={'city': 'Oslo'}, error=None" in call
    assert result.startswith("ToolResult(")
    assert "rain" in " ".join(answer).lower()
    assert declined.startswith("6 ") and "Tokyo" in declined
