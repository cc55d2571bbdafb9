"""The demo, used as a person would."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from families import FAMILIES
from pages import ask, button, open_demo
from playwright.sync_api import expect

from unbraid._resources import WEB
from unbraid._site import server

PAUSE = "⏸"
ATTACK = '<img src="http://example.invalid/a.png" onerror="window.attacked = 1">'


def saved(*messages):
    data = {"format": "unbraid-chat", "version": 1, "date": "2027-01-02", "context": 0}
    return json.dumps(data | {"dropped": 0, "tokens_per_char": 0, "messages": messages})


def import_chat(page, text):
    button(page, "Chats").click()
    file = {"name": "chat.json", "mimeType": "application/json", "buffer": text.encode("utf-8-sig")}
    page.get_by_label("Import a chat").set_input_files(file)


def settings(page, **values):
    button(page, "Settings").click()
    for label, value in values.items():
        field = page.locator(f"#{label}")
        field.select_option(value) if label == "choice" else field.fill(value)
    page.keyboard.press("Tab")
    page.keyboard.press("Escape")


def will_write(page, *outputs):
    page.evaluate("(texts) => { outputs.push(...texts) }", outputs)


def wait_until_stored(page, text):
    page.wait_for_function(
        """(text) => {
          const opening = indexedDB.open("unbraid-conversations-demo");
          opening.onsuccess = () => {
            const store = opening.result.transaction("conversations").objectStore("conversations");
            store.getAll().onsuccess = ({ target }) => (window.stored = target.result);
            opening.result.close();
          };
          return JSON.stringify(window.stored ?? "").includes(text);
        }""",
        arg=text,
        polling=100,
    )


@pytest.fixture(scope="module")
def demo_url(site):
    rig = Path(__file__).with_name("demo_rig.py").read_bytes()
    app = (WEB / "demo/demo/app.py").read_bytes()
    with server.serving(lambda: site | {"demo/app.py": app + rig}) as url:
        yield url


@pytest.fixture
def demo(page, demo_url):
    return open_demo(page, demo_url)


def test_chat_regenerate_and_the_inspector(demo):
    expect(demo.get_by_text("tiny starter model")).to_be_visible()
    expect(button(demo, "Stop")).to_be_hidden()
    settings(demo, system="Answer in one short sentence.")
    ask(demo, "What is the capital of France?")
    expect(demo.get_by_role("article").nth(1)).to_contain_text("Paris")
    expect(demo.get_by_role("status")).to_have_text(re.compile(r"thread.*first token.*tokens/s"))
    will_write(demo, f"It is {PAUSE}Paris.")
    button(demo, "Regenerate").click()
    demo.wait_for_function("paused")
    expect(button(demo, "Stop")).to_be_visible()
    demo.evaluate("paused = false")
    expect(button(demo, "Send")).to_be_visible()
    expect(demo.get_by_role("article")).to_have_count(2)

    button(demo, "Inspector").click()
    expect(demo.locator("#strands .answer")).to_contain_text("Paris")
    expect(demo.locator("#prompt")).to_contain_text("system\nAnswer in one short sentence.")


def test_stop_and_a_reload_in_mid_reply(demo):
    reply = demo.get_by_role("article").nth(1)
    will_write(demo, f"The capital{PAUSE} is Paris.", f"It is Paris{PAUSE}, of course.")
    ask(demo, "What is the capital of France?", wait=False)
    expect(reply).to_contain_text("The capital")
    button(demo, "Stop").click()
    expect(reply).to_contain_text("Stopped.")
    expect(button(demo, "Send")).to_be_visible()

    button(demo, "Regenerate").click()
    wait_until_stored(demo, "It is Paris")
    demo.reload()
    expect(demo.get_by_role("article")).to_have_count(2)
    expect(reply).to_have_text(re.compile(r"It is Paris.*Stopped", re.DOTALL))


def test_a_tool_call_becomes_a_card_with_its_result(demo):
    notes = {
        "name": "notes.txt",
        "mimeType": "text/plain",
        "buffer": "a\r\nCafé key: blue".encode(),
    }
    demo.locator("#text-file").set_input_files(notes)
    expect(demo.get_by_role("alert")).to_contain_text("notes.txt can now be searched (2 lines)")
    call = '{"name": "calculate", "arguments": {"expression": "1234 * 5678"}}'
    will_write(demo, f"<tool_call>\n{call}\n</tool_call>", "Done.")
    button(demo, "Calculate 1234").click()
    card = demo.get_by_role("group", name="Tool call calculate").first
    expect(card).to_contain_text('"expression"')
    expect(card.locator(".result")).to_have_text("7006652")


def test_markup_stays_text_and_chats_are_listed_exported_and_deleted(demo, context):
    answer = f"**Bold** {ATTACK} ![x](http://example.invalid/b.png) [y](javascript:alert(1))"
    call = {"id": "1", "function": {"name": ATTACK, "arguments": json.dumps({"a": ATTACK})}}
    messages = [
        {"role": "user", "content": ATTACK},
        {"role": "assistant", "content": "", "reasoning_content": ATTACK, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": ATTACK},
        {"role": "assistant", "content": f"{answer}\n\n```py\nprint('<b>')\n```"},
    ]
    import_chat(demo, saved(*messages))
    reply = demo.get_by_role("article").nth(1)
    expect(reply.locator("strong")).to_have_text("Bold")
    expect(demo.locator("article img, article a[href^=javascript]")).to_have_count(0)
    assert demo.evaluate("window.attacked") is None
    expect(reply.locator("details > div")).to_be_hidden()
    context.grant_permissions(["clipboard-read", "clipboard-write"])
    button(demo, "Copy code").click()
    expect(button(demo, "Copy code")).to_have_text("Copied")
    assert demo.evaluate("navigator.clipboard.readText()") == "print('<b>')\n"

    button(demo, "Chats").click()
    with demo.expect_download() as download:
        button(demo, "Export this chat").click()
    assert json.loads(download.value.path().read_bytes())["messages"] == messages
    demo.on("dialog", lambda dialog: dialog.accept())
    demo.locator("#chat-list").get_by_role("button", name="Delete").click()
    expect(demo.get_by_text("No chats are stored yet.")).to_be_visible()
    demo.keyboard.press("Escape")
    import_chat(demo, "{")
    expect(demo.get_by_role("alert")).to_contain_text("not valid JSON")


def test_two_tabs_keep_both_versions_and_a_full_quota_is_told(demo, context):
    system = {"role": "system", "content": "Answer in one short sentence."}
    import_chat(demo, saved(system, {"role": "user", "content": "Hi"}, {"role": "assistant"}))
    expect(demo).to_have_url(re.compile("#"))
    other = open_demo(context.new_page(), demo.url)
    for tab, text in ((demo, "Name a colour."), (other, "Name a fruit.")):
        will_write(tab, "Orange.")
        ask(tab, text)
    expect(other.get_by_role("alert")).to_contain_text("Both versions are kept")
    button(other, "Chats").click()
    expect(other.locator("#chat-list li")).to_have_count(2)
    other.close()

    demo.evaluate("""() => { IDBObjectStore.prototype.put = () => {
      throw new DOMException("", "QuotaExceededError") } }""")
    ask(demo, "Name a city.", wait=False)
    expect(demo.get_by_role("alert")).to_contain_text("storage is full")
    button(demo, "Chats").click()
    with demo.expect_download() as download:
        button(demo, "Export this chat").click()
    assert "Name a city." in download.value.path().read_text()


def test_the_picker_downloads_cancels_and_deletes(demo, model_host, starter):
    button(demo, "Model:").click()
    row = demo.get_by_role("listitem").filter(has_text="Qwen3 1.7B")
    expect(row).to_contain_text(re.compile("thinking.*tools.*1.1 GB · Apache-2.0"))
    expect(demo.get_by_role("listitem").filter(has_text="SmolLM2 135M")).to_contain_text("cached")
    model_host.cut_at = 100 << 20
    model_host.may_close.clear()
    demo.get_by_label("GGUF address").fill(f"{model_host.url}model.gguf")
    button(demo, "Load address").click()
    expect(demo.locator("#progress-text")).to_have_text(re.compile(r"([2-9]\d|\d{3}) MB of 145"))
    button(demo, "Cancel").click()
    expect(demo.get_by_role("status")).to_have_text("No model is loaded")

    button(demo, "Inspector").click()
    demo.get_by_label("Chat template").fill(FAMILIES["python"])
    demo.get_by_label("Raw output").fill("<think>Hm</think>Hi<|py|>[go(n=1)]<|/py|>")
    expect(demo.locator("#strands div")).to_have_text(["thinkingHm", "answerHi", 'callgo {"n": 1}'])
    expect(demo.locator("#format")).to_contain_text("calls: python")

    button(demo, "Model:").click()
    expect(demo.get_by_role("listitem").filter(has_text="model.gguf")).to_contain_text("partly")
    button(demo, "Delete model.gguf").click()
    expect(demo.get_by_role("listitem").filter(has_text="model.gguf")).to_have_count(0)
    demo.get_by_label("GGUF file").set_input_files(starter)
    expect(demo.get_by_role("status")).to_contain_text("Ready")


def test_thinking_is_folded_timed_and_budgeted(demo, starter, tmp_path):
    thinker = tmp_path / "thinker.gguf"
    with_template(starter, thinker, FAMILIES["open reasoning"])
    button(demo, "Model:").click()
    demo.get_by_label("GGUF file").set_input_files(thinker)
    expect(button(demo, "Model: thinker")).to_be_visible()
    settings(demo, budget="3", choice="none")
    will_write(demo, "Foxes are small wild dogs that live in dens.</think>No.", "They are red.")
    ask(demo, "Tell me about foxes.")
    expect(demo.locator("article .prose")).to_have_text("They are red.")
    expect(demo.locator("article summary")).to_have_text(re.compile(r"Thought for \d+\.\d s"))
    expect(demo.locator("article details > div")).to_be_hidden()


def test_a_refused_reply_leaves_the_transcript(python, page):
    shown = python(r"""import js, pathlib, pyodide_js
from pyodide.http import pyfetch
await pyodide_js.loadPackage("markdown-it-py")
pathlib.Path("demo").mkdir()
for name in ("dom", "markdown", "transcript"):
    pathlib.Path(f"demo/{name}.py").write_text(await (await pyfetch(f"demo/{name}.py")).text())
js.document.body.innerHTML = '<div id="scroller"><div id="transcript">'
import importlib; importlib.invalidate_caches()
from demo.transcript import Reply
reply, wrong = Reply(), ToolCall("1", "brew", {"_raw": "?"}, "Wrong.")
for event in (Token("Kept."), Usage(), Token("Hm."), wrong, Retry("Wrong."), Token("Right.")):
    reply.show(event)
reply.end()
reply.article.textContent""")
    assert shown.split() == ["Kept.", "Right."]


def test_a_phone_and_the_keyboard(demo):
    demo.set_viewport_size({"width": 360, "height": 700})
    import_chat(demo, saved({"role": "user", "content": "x" * 300}))
    expect(demo.get_by_role("article")).to_have_count(1)
    assert demo.evaluate("document.documentElement.scrollWidth") <= 360
    expect(demo.get_by_role("textbox", name="Message")).to_be_focused()
    demo.keyboard.press("Tab")
    expect(button(demo, "Send")).to_be_focused()
    button(demo, "Settings").press("Enter")
    expect(demo.get_by_role("dialog", name="Settings")).to_be_visible()
    demo.keyboard.press("Escape")
    expect(button(demo, "Settings")).to_be_focused()


def with_template(source, target, template):
    command = ["-m", "gguf.scripts.gguf_new_metadata", source, target, "--chat-template", template]
    subprocess.run([sys.executable, *command], check=True, capture_output=True)
