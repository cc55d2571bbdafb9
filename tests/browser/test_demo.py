"""The demo's chat, used as a person would. The tests share one page, and each starts afresh."""

import json
import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from demo_doubles import said, saved
from demo_steps import (
    PAUSE,
    articles,
    box,
    call,
    change_settings,
    drop,
    export,
    last_prompt,
    new_chat,
    notices,
    reload,
    resume,
    serving_with_rig,
    stored,
    wait_until,
    wait_until_stored,
    will_write,
)
from families import FAMILIES
from pages import ask, button, open_demo
from playwright.sync_api import expect

from unbraid._site import chromium

ATTACK = '<img src="http://example.invalid/a.png" onerror="window.attacked = 1">'
WITH_STORE = """async (record) => {
  const opening = indexedDB.open("unbraid-conversations-demo");
  await new Promise((done) => (opening.onsuccess = done));
  const transaction = opening.result.transaction("conversations", "readwrite");
  const store = transaction.objectStore("conversations");
  record ? store.put(record) : store.clear();
  await new Promise((done) => (transaction.oncomplete = done));
  opening.result.close();
}"""


@pytest.fixture(scope="module")
def shared_page(playwright, site, tmp_path_factory):
    launch, profile = playwright.chromium.launch_persistent_context, tmp_path_factory.mktemp("demo")
    with (
        serving_with_rig(site) as url,
        launch(profile, **chromium.launch_options(playwright)) as context,
    ):
        context.set_default_timeout(60_000)
        yield open_demo(context.new_page(), url)


@pytest.fixture
def demo(shared_page):
    """A new chat with nothing stored. An uncaught error or a request to another host fails."""
    page, faults, own_hosts = shared_page, [], (None, "127.0.0.1")
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda line: "Traceback" in line.text and faults.append(line.text),
        "request": lambda one: urlsplit(one.url).hostname in own_hosts or faults.append(one),
    }
    for kind, listener in listeners.items():
        page.on(kind, listener)
    page.set_viewport_size({"width": 1280, "height": 720})
    page.evaluate("localStorage.clear(); outputs = []; paused = false; location.hash = 'gone'")
    expect(notices(page)).to_contain_text("not stored in this browser")
    while button(page, "Dismiss").count():
        button(page, "Dismiss").first.click()
    if page.locator("#inspector").is_visible():
        button(page, "Inspector").click()
    page.evaluate(WITH_STORE)
    yield page
    for kind, listener in listeners.items():
        page.remove_listener(kind, listener)
    assert not faults


def test_an_answer_and_what_the_status_line_says_meanwhile(demo):
    expect(demo.get_by_text("tiny starter model")).to_be_visible()
    demo.evaluate("""() => {
      window.said = [];
      const note = (changes) => changes.forEach((one) => said.push(one.addedNodes[0].data));
      new MutationObserver(note).observe(document.getElementById("status"), { childList: true });
    }""")
    change_settings(demo, system="Answer in one short sentence.")
    ask(demo, "What is the capital of France?")
    expect(articles(demo).nth(1)).to_contain_text("Paris")
    assert "system\nAnswer in one short sentence." in last_prompt(demo)
    stages = r"Reading… 0%.*Reading… 100%.*Writing….*Ready.*thread.*first token.*tokens/s$"
    assert re.search(stages, "|".join(demo.evaluate("said")))


def test_a_refused_message_is_not_kept(demo):
    will_write(demo, "Hello, Ada.")
    ask(demo, "I am Ada.")
    box(demo).fill(long := "1 2 3 4 5 " * 2000)
    box(demo).press("Enter")
    expect(notices(demo).locator(".bad")).to_contain_text("not sent. It is too long")
    expect(box(demo)).to_have_value(long)
    expect(articles(demo)).to_have_count(2)
    assert "1 2 3" not in json.dumps(stored(demo))
    demo.evaluate("outputs = ['Ada.']")
    ask(demo, "Who am I?")
    assert "I am Ada." in last_prompt(demo)
    expect(notices(demo)).to_be_empty()


def test_the_calculator_example_its_versions_and_its_steps(demo):
    will_write(demo, call("1,250 * 4"), "First.", call("15% of 80"), "Second.")
    button(demo, "Calculate 1234").click()
    answer = articles(demo).nth(1)
    expect(answer.locator(".result")).to_have_text("5000")
    button(demo, "Regenerate").click()
    expect(answer).to_have_text(re.compile(r"15% of 80.*12Second\.", re.DOTALL))
    first, _, again, _ = demo.evaluate("prompts.slice(-4)")
    assert again == first

    button(demo, "Inspector").click()
    strands = ['callcalculate {"expression": "15% of 80"}', "result12", "answerSecond."]
    expect(demo.locator("#strands div")).to_have_text(strands)
    expect(demo.get_by_label("Raw output")).to_have_value(re.compile(r"80.*Second", re.DOTALL))

    button(demo, "Earlier answer").click()
    expect(answer).to_contain_text("First.")
    expect(demo.locator("#version")).to_have_text("1 of 2")


def test_regenerate_then_stop_loses_no_answer(demo):
    will_write(demo, "First.", f"{PAUSE}Second.", f"Third{PAUSE} and last.")
    ask(demo, "Count.")
    answer = articles(demo).nth(1)
    button(demo, "Regenerate").click()
    demo.wait_for_function("paused")
    box(demo).press("Escape")
    expect(answer).to_have_text("First.")

    expect(button(demo, "Regenerate")).to_be_visible()
    button(demo, "Regenerate").press("Enter")
    expect(answer).to_contain_text("Third")
    box(demo).press("Escape")
    expect(answer).to_contain_text("Stopped.")
    button(demo, "Earlier answer").click()
    expect(answer).to_have_text("First.")


def test_a_tools_error_and_the_step_limit_are_said(demo):
    change_settings(demo, tool_choice="calculate")
    will_write(demo, call("1 / 0"), *[call("12 x 3")] * 4)
    ask(demo, "Twelve threes?")
    results = ["Nothing can be divided by zero.", "36", "36", "36"]
    expect(demo.locator("article .result")).to_have_text(results)
    expect(articles(demo).last).to_contain_text("Not run.The model reached the limit of steps")


def test_a_reload_in_mid_reply_keeps_the_reply_the_settings_and_the_draft(demo):
    will_write(demo, f"It is Paris{PAUSE}, of course.")
    ask(demo, "What is the capital of France?", wait=False)
    wait_until_stored(demo, "It is Paris")
    change_settings(demo, system="Be brief.", thinking=False, budget="12", tool_choice="add_days")
    wait_until_stored(demo, "add_days")
    box(demo).fill("And of")
    reload(demo)
    expect(articles(demo).nth(1)).to_have_text(re.compile(r"It is Paris\s*Stopped"))
    for id, value in {"system": "Be brief.", "budget": "12", "tool_choice": "add_days"}.items():
        expect(demo.locator(f"#{id}")).to_have_value(value)
    expect(demo.locator("#thinking")).not_to_be_checked()
    expect(box(demo)).to_have_value("And of")


def test_a_chat_of_version_0_1_0_opens_whole_and_keeps_its_prompt_to_itself(demo):
    data = json.loads((Path(__file__).parent / "data/stored-by-0.1.0.json").read_bytes())
    (record,) = data["database"]["records"]
    demo.evaluate(WITH_STORE, record)
    change_settings(demo, system="Be my own.")
    button(demo, "Chats").click()
    button(demo, "Open Rain in Tromsø?").click()
    whole = re.compile(r"Look it up\.weather.*Tromsø.*Rain, 7 °CIt rains\.")
    expect(articles(demo).nth(1)).to_have_text(whole)
    expect(demo.locator("#system")).to_have_value("Be brief.")
    assert stored(demo) == [record]
    will_write(demo, "Yes.")
    ask(demo, "Sure?")
    (after,) = stored(demo)
    assert json.loads(after["text"])["messages"][:-2] == json.loads(record["text"])["messages"]
    new_chat(demo)
    expect(demo.locator("#system")).to_have_value("Be my own.")


def test_opening_chats_while_one_streams(demo):
    will_write(demo, "One.", f"Two{PAUSE} and more.", f"Three{PAUSE} and more.", "Four.")
    ask(demo, "First chat")
    first = demo.evaluate("location.href")
    new_chat(demo)
    ask(demo, "Second chat", wait=False)
    wait_until_stored(demo, "Two")
    button(demo, "Chats").click()
    button(demo, "Open Second chat").click()
    resume(demo)
    expect(articles(demo)).to_have_text(["Second chat", "Two and more."])

    ask(demo, "Go on", wait=False)
    expect(articles(demo).last).to_contain_text("Three")
    demo.goto(first)
    expect(articles(demo)).to_have_text(["First chat", "One."])
    ask(demo, "Here")
    counts = {one["title"]: len(json.loads(one["text"])["messages"]) for one in stored(demo)}
    assert (counts, len(stored(demo))) == ({"First chat": 4, "Second chat": 4}, 2)
    expect(notices(demo)).to_be_empty()


def test_a_double_click_is_one_action(demo):
    will_write(demo, f"One{PAUSE} more.")
    box(demo).fill("Count.")
    button(demo, "Send").dblclick()
    expect(articles(demo).last).to_have_text("One")
    box(demo).fill("A draft")
    demo.evaluate("new Promise((done) => setTimeout(done, 400))")  # Or it would be a third click.
    button(demo, "Stop").dblclick()
    expect(button(demo, "Send")).to_be_visible()
    expect(articles(demo)).to_have_text(["Count.", re.compile(r"One\s*Stopped\.")])
    expect(box(demo)).to_have_value("A draft")


def test_text_stays_as_written_and_chats_are_imported_exported_and_deleted(demo):
    links = "![x](http://example.invalid/b.png) [y](javascript:alert(1))"
    written = "2*3*4 and 2**3 + 4**2 in __init__"
    named = {"id": "1", "function": {"name": ATTACK, "arguments": json.dumps({"a": ATTACK})}}
    messages = [
        {"role": "user", "content": f"Is it safe? {ATTACK}"},
        {"role": "assistant", "content": "", "reasoning_content": ATTACK, "tool_calls": [named]},
        {"role": "tool", "tool_call_id": "1", "content": ATTACK},
        {"role": "assistant", "content": f"**Bold** {ATTACK} {links} {written}\n```\n'<b>'\n```"},
    ]
    drop(demo, "damaged.json", saved([*said("Hi"), {"role": "assistant", "invalid_calls": [{}]}]))
    expect(notices(demo)).to_contain_text("damaged.json was not imported")
    assert stored(demo) == []
    drop(demo, "chat.json", saved(messages))
    answer = articles(demo).nth(1)
    expect(answer.locator("strong")).to_have_text("Bold")
    expect(answer).to_contain_text(written)
    expect(notices(demo)).to_be_empty()
    expect(demo.locator("article img, article a[href^=javascript]")).to_have_count(0)
    assert demo.evaluate("window.attacked") is None
    demo.context.grant_permissions(["clipboard-read", "clipboard-write"])
    button(demo, "Copy code").click()
    wait_until(demo, "async () => (await navigator.clipboard.readText()) === `'<b>'\\n`")

    address, (name, data) = demo.evaluate("location.href"), export(demo)
    assert re.fullmatch(r"Is it safe img src.*\.json", name)
    assert json.loads(data)["messages"] == messages
    button(demo, "Chats").click()
    file = {"name": name, "mimeType": "application/json", "buffer": data}
    demo.get_by_label("Import a chat").set_input_files(file)
    expect(demo).not_to_have_url(address)
    button(demo, "Chats").click()
    demo.once("dialog", lambda dialog: dialog.accept())
    demo.locator("#chat-list").get_by_role("button", name="Delete").first.click()
    expect(demo.locator("#chat-list li")).to_have_count(1)
    demo.keyboard.press("Escape")


def test_another_tabs_change_and_a_full_quota_lose_nothing(demo):
    will_write(demo, "One.", "Two.", "Three.")
    ask(demo, "Name a number.")
    (record,) = stored(demo)
    demo.evaluate(WITH_STORE, record | {"revision": record["revision"] + 1})
    ask(demo, "Another.")
    expect(notices(demo)).to_contain_text("Both versions are kept")
    assert len(stored(demo)) == 2

    demo.evaluate("""() => {
      window.realPut = IDBObjectStore.prototype.put;
      IDBObjectStore.prototype.put = () => { throw new DOMException("", "QuotaExceededError") };
    }""")
    try:
        ask(demo, "A third.")
        expect(notices(demo)).to_contain_text("storage is full")
        assert b"A third." in export(demo)[1]
    finally:
        demo.evaluate("() => { IDBObjectStore.prototype.put = realPut }")
    change_settings(demo, budget="1")
    expect(notices(demo)).to_be_empty()


def test_the_inspector_reads_pasted_text_and_hints_at_a_missing_tool(demo):
    button(demo, "Inspector").click()
    demo.get_by_label("Chat template").fill(FAMILIES["python"])
    demo.get_by_label("Offered tools").fill("")
    demo.get_by_label("Raw output").fill("<think>Hm</think>Hi<|py|>[go(n=1)]<|/py|>")
    expect(demo.locator("#strands div")).to_have_text(["thinkingHm", "answerHi", 'callgo {"n": 1}'])
    expect(demo.locator("#format")).to_contain_text("calls: python")
    expect(demo.locator("#hint")).to_be_hidden()
    demo.get_by_label("Chat template").fill(FAMILIES["bare JSON"])
    demo.get_by_label("Raw output").fill('{"name": "weather", "parameters": {"city": "Oslo"}}')
    expect(demo.locator("#hint")).to_contain_text("weather is not")
    button(demo, "Offer it").click()
    expect(demo.locator("#strands div")).to_have_text(['callweather {"city": "Oslo"}'])


def test_a_phone_and_the_keyboard(demo):
    demo.set_viewport_size({"width": 360, "height": 700})
    table = "|Country" * 8 + "|\n" + "|-" * 8 + "|\n" + "|Liechtenstein" * 8 + "|"
    drop(demo, "chat.json", saved(said("x" * 300, table)))
    expect(articles(demo)).to_have_count(2)
    assert demo.evaluate("document.documentElement.scrollWidth") <= 360
    assert demo.locator("table").evaluate("(one) => one.scrollWidth > 2 * one.clientWidth")
    box(demo).press("Tab")
    expect(button(demo, "Send")).to_be_focused()
    button(demo, "Settings").press("Enter")
    expect(demo.get_by_role("dialog", name="Settings")).to_be_visible()
    demo.keyboard.press("Escape")
    expect(button(demo, "Settings")).to_be_focused()
    button(demo, "Inspector").click()
    drop(demo, "chat.json", b"{")
    expect(notices(demo).locator(".bad")).to_be_in_viewport(ratio=1)


def test_text_can_be_dragged_into_the_message_box(demo):
    heading = demo.locator("#welcome h2")
    heading.select_text()
    heading.drag_to(box(demo), source_position={"x": 40, "y": 15}, steps=5)
    expect(box(demo)).to_have_value(heading.inner_text())
