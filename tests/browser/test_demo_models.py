"""The demo's model picker, and a model that thinks."""

import re
import subprocess
import sys

import pytest
from demo_steps import (
    PAUSE,
    articles,
    change_settings,
    confirm,
    last_prompt,
    notices,
    reload,
    resume,
    serving_with_rig,
    wait_until,
    will_write,
)
from families import FAMILIES
from pages import ask, button, open_demo
from playwright.sync_api import expect

HAS_A_PART = """async () => {
  const files = await (await import("./unbraid/bridge/models.js")).list();
  return files.some((file) => !file.complete && file.size);
}"""


@pytest.fixture
def demo(page, site):
    with serving_with_rig(site) as url:
        yield open_demo(page, url)


def row(page, title):
    return page.get_by_role("listitem").filter(has_text=title)


def test_downloads_that_fail_or_are_cancelled(demo, model_host):
    url = f"{model_host.url}model.gguf"
    demo.evaluate("(url) => movePreset('qwen3_0_6b', url)", url)
    button(demo, "Model:").click()
    expect(row(demo, "Qwen3 1.7B")).to_contain_text(re.compile("thinking.*tools.*1.1 GB · Apache"))
    model_host.status = 401
    button(demo, "Load Qwen3 0.6B").click()
    refusal = re.compile(r"^Qwen3 0.6B could not be loaded.*the address is wrong\.$")
    expect(notices(demo).locator(".bad p")).to_have_text(refusal)
    expect(button(demo, "Model: SmolLM2 135M")).to_be_visible()

    model_host.status, model_host.cut_at = None, 40 << 20
    model_host.may_close.clear()
    button(demo, "Model:").click()
    demo.get_by_label("GGUF address").fill(url)
    button(demo, "Load address").click()
    expect(demo.get_by_role("status")).to_contain_text("Loading")
    expect(demo.locator("#progress-text")).to_contain_text("Downloading Qwen3 0.6B")
    expect(notices(demo)).to_be_empty()
    wait_until(demo, HAS_A_PART)
    button(demo, "Cancel").click()
    will_write(demo, "Still here.")
    ask(demo, "Hello?")
    expect(articles(demo).last).to_have_text("Still here.")

    model_host.cut_at = None
    button(demo, "Model:").click()
    expect(row(demo, "partly cached")).to_contain_text("Qwen3 0.6B")
    button(demo, "Resume Qwen3 0.6B").click()
    expect(button(demo, "Model: Qwen3 0.6B")).to_be_visible()
    assert model_host.requests[-1][1].startswith("bytes=")

    button(demo, "Model:").click()
    confirm(demo, "Delete SmolLM2 135M", agree=False)
    confirm(demo, "Delete Qwen3 0.6B", agree=True)
    expect(row(demo, "cached")).to_have_text([re.compile("SmolLM2 135M")])


def test_a_model_from_disk_thinks_within_its_switch_and_budget(demo, starter, tmp_path):
    thinker = tmp_path / "thinker.gguf"
    command = ["gguf.scripts.gguf_new_metadata", starter, thinker, "--chat-template"]
    template = FAMILIES["open reasoning"]
    subprocess.run([sys.executable, "-m", *command, template], check=True, capture_output=True)
    button(demo, "Model:").click()
    demo.get_by_label("GGUF file").set_input_files(thinker)
    expect(button(demo, "Model: thinker")).to_be_visible()
    button(demo, "Model:").click()
    expect(row(demo, "thinker.gguf")).to_contain_text(re.compile("on this device.*In use"))
    demo.keyboard.press("Escape")

    answer = articles(demo).last
    summary, thought = answer.locator("summary"), answer.locator("details > div")
    change_settings(demo, tool_choice="none")
    will_write(demo, f"Foxes are{PAUSE} small.</think>They are red.")
    ask(demo, "Tell me about foxes.", wait=False)
    expect(summary).to_have_text("Thinking…")
    expect(thought).to_be_hidden()
    summary.click()
    expect(thought).to_have_text("Foxes are", use_inner_text=True)
    resume(demo)
    expect(summary).to_have_text(re.compile(r"Thought for \d+\.\d s"))
    expect(thought).to_have_text("Foxes are small.", use_inner_text=True)
    expect(answer.locator(".prose")).to_have_text("They are red.")

    change_settings(demo, budget="3")
    will_write(demo, "Owls are birds that hunt by night and sleep by day.</think>No.", "They fly.")
    ask(demo, "And owls?")
    expect(answer.locator(".prose")).to_have_text("They fly.")
    assert 0 < len(thought.text_content().strip()) <= len("Owls are birds")

    change_settings(demo, thinking=False)
    will_write(demo, "They hop.")
    ask(demo, "And hares?")
    assert last_prompt(demo).endswith("<think></think>\n")
    expect(answer).to_have_text("They hop.")

    reload(demo)
    expect(notices(demo)).to_contain_text(
        re.compile("thinker.gguf was a file.*SmolLM2 135M answers")
    )
    expect(demo.locator("article summary")).to_have_text(["Thoughts"] * 2)
