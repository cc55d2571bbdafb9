"""The PyScript examples, the wheel by itself, `unbraid run`, and a chat across a reload."""

import json
import subprocess
import sys

import pytest
from manual import check_output, examples
from playwright.sync_api import expect

from unbraid._resources import WEB
from unbraid._site import cache, server


@pytest.mark.parametrize(
    ("name", "text"),
    [("worker", "Paris"), ("structured", "Person(name='Ada', age=36)"), ("tools", "ToolResult(")],
)
def test_example(page, site_url, name, text):
    page.goto(f"{site_url}examples/{name}.html")
    expect(page.get_by_text(text).first).to_be_visible()


@pytest.mark.parametrize("name", examples("browser"))
def test_the_manuals_example(python, name):
    code = examples("browser")[name]
    check_output(name, python(f"from manual import output_of\nawait output_of({code!r})"))


ASK_IN_MID_REPLY = """new MutationObserver((_, observer) => {
  observer.disconnect();
  question.value = "And of Italy?";
  send.click();
}).observe(send, { attributeFilter: ["disabled"] })"""


def test_the_minimal_chat(page, site):
    greedy = site["examples/chat.html"].replace(b"max_tokens=200", b"max_tokens=20, temperature=0")
    with server.serving(lambda: site | {"examples/chat.html": greedy}) as url:
        page.goto(f"{url}examples/chat.html")
        question, send = page.get_by_label("Question"), page.get_by_role("button", name="Send")
        question.fill("What is the capital of France?")
        expect(send).to_be_enabled()
        question.blur()
        page.evaluate(f"void {ASK_IN_MID_REPLY}")
        expect(question).to_have_value("What is the capital of France?")
        question.press("Enter")
        expect(page.locator("#answer")).to_contain_text("Paris")
        expect(send).to_be_enabled()
        expect(question).to_have_value("And of Italy?")

        question.fill(too_long := "1 2 3 " * 2000)
        question.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("context")
        expect(question).to_have_value(too_long)


def test_thinking_a_call_its_result_the_answer_a_reload_and_a_further_turn(python, page):
    start = """engine = await load(presets.smollm2_135m, chat_template=FAMILIES["open reasoning"])
store, options = storage.Conversations(), {"thinking_budget": 4, "max_tokens": 60, "seed": 1}
def weather(city: str):
    return f"Rain in {city}."
"""
    kinds = python(f"""{start}chat = Chat(engine, tools=[weather])
turn = chat.send("Rain in Oslo?", tool_choice="required", **options)
events = []
async for event in turn:
    events.append(event)
    if event.kind == "tool_result":
        break
await turn.aclose()
chat.messages.pop()  # The empty reply that ends a stopped turn.
events += await collect(chat.send(None, tool_choice="none", schema=Literal["yes", "no"], **options))
await store.save(chat)
" ".join(dict.fromkeys(event.kind for event in events))""")
    assert kinds == "thinking tool_call_start tool_call_delta tool_call usage tool_result token"
    page.reload()
    prompt = python(f"""{start}(stored,) = await store.list()
turn = Chat.from_json(engine, stored.text, tools=[weather]).send("Thanks", max_steps=1, **options)
assert (await turn).reasoning_content
turn.prompt.text""")
    assert all(words in prompt for words in ("Rain in Oslo?", "<act>", "Rain in", "Thanks"))


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The real wheel, and an installation of it outside the checkout."""
    folder = tmp_path_factory.mktemp("installed")
    cache.run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, WEB.parent)
    (wheel,) = folder.glob("*.whl")
    cache.run(
        sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder / "lib", wheel
    )
    return wheel, folder / "lib"


def test_micropip_and_the_wheel_are_all_that_a_page_needs(page, site, installed, starter):
    plain = {name: source for name, source in site.items() if name.startswith("pyodide/")}
    lock = json.loads(plain["pyodide/pyodide-lock.json"])
    del lock["info"]["unbraid"], lock["packages"]["unbraid"]
    plain |= {"pyodide/pyodide-lock.json": json.dumps(lock).encode(), "index.html": b""}
    plain |= {installed[0].name: installed[0], "model.gguf": starter}
    with server.serving(lambda: plain) as url:
        page.goto(url)
        reply = page.evaluate(f"""async () => {{
          const {{ loadPyodide }} = await import("./pyodide/pyodide.mjs");
          return (await loadPyodide({{ packages: ["micropip"] }})).runPythonAsync(`
import micropip
await micropip.install("{url}{installed[0].name}")
import unbraid
chat = unbraid.Chat(await unbraid.load("model.gguf"))
(await chat.send("What is the capital of France?", temperature=0, max_tokens=8)).content`);
        }}""")
    assert "Paris" in reply


def test_run_from_an_installation_prints_and_fails_with_the_traceback(installed, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import unbraid\n"
        "engine = await unbraid.load(unbraid.presets.smollm2_135m)\n"
        "print('é', engine.context)\n"
        "raise KeyError('boom')\n",
        encoding="utf-8-sig",
    )
    done = subprocess.run(
        [sys.executable, "-m", "unbraid", "run", script],
        cwd=installed[1],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (1, "é 4096\n")
    assert "raise KeyError('boom')" in done.stderr
