"""The demo with the rig in it, and what a person does there."""

import json
from pathlib import Path

from pages import button
from playwright.sync_api import expect

from unbraid._resources import WEB
from unbraid._site import server

PAUSE = "⏸"
RECORDS = """async () => {
  const settled = (asked) => new Promise((done) => (asked.onsuccess = () => done(asked.result)));
  const database = await settled(indexedDB.open("unbraid-conversations-demo"));
  const store = database.transaction("conversations").objectStore("conversations");
  return settled(store.getAll()).finally(() => database.close());
}"""
TRANSFER = """([kind, files]) => {
  const data = new DataTransfer();
  for (const { name, type, bytes } of files) {
    data.items.add(new File([Uint8Array.from(bytes)], name, { type }));
  }
  const options = { bubbles: true, cancelable: true };
  document.getElementById("message").dispatchEvent(kind === "drop"
    ? new DragEvent(kind, { ...options, dataTransfer: data })
    : new ClipboardEvent(kind, { ...options, clipboardData: data }));
}"""


def app_with_rig():
    rig = Path(__file__).with_name("demo_rig.py").read_bytes()
    return (WEB / "demo/demo/app.py").read_bytes() + rig


def serving_with_rig(site):
    rigged = site | {"demo/app.py": app_with_rig()}
    return server.serving(lambda: rigged)


def will_write(page, *outputs):
    page.evaluate("(texts) => { outputs.push(...texts) }", outputs)


def call(expression):
    arguments = json.dumps({"expression": expression})
    return f'<tool_call>\n{{"name": "calculate", "arguments": {arguments}}}\n</tool_call>'


def resume(page):
    page.wait_for_function("paused")
    page.evaluate("paused = false")
    expect(button(page, "Send")).to_be_visible()


def last_prompt(page):
    return page.evaluate("prompts.at(-1)")


def box(page):
    return page.get_by_role("textbox", name="Message")


def articles(page):
    return page.get_by_role("article")


def notices(page):
    return page.get_by_role("alert")


def reload(page):
    page.reload()
    expect(page.get_by_role("status")).to_contain_text("Ready")


def stored(page):
    return page.evaluate(RECORDS)


def wait_until(page, condition):
    """Playwright's own wait does not await a condition."""
    page.evaluate(f"""async () => {{
      for (const end = Date.now() + 60000; !(await ({condition})()); ) {{
        if (Date.now() > end) throw new Error("The condition never held.");
        await new Promise((done) => setTimeout(done, 50));
      }}
    }}""")


def wait_until_stored(page, text):
    wait_until(page, f"async () => JSON.stringify(await ({RECORDS})()).includes({text!r})")


def change_settings(page, **values):
    button(page, "Settings").click()
    for name, value in values.items():
        field = page.locator(f"#{name}")
        if isinstance(value, bool):
            field.set_checked(value)
        elif name == "tool_choice":
            field.select_option(value)
        else:
            field.fill(value)
    page.keyboard.press("Escape")


def new_chat(page):
    button(page, "Chats").click()
    button(page, "New chat").click()


def export(page):
    button(page, "Chats").click()
    with page.expect_download() as download:
        button(page, "Export this chat").click()
    page.keyboard.press("Escape")
    return download.value.suggested_filename, download.value.path().read_bytes()


def drop(page, name, data, type="", kind="drop"):
    page.evaluate(TRANSFER, [kind, [{"name": name, "type": type, "bytes": list(data)}]])


def confirm(page, name, *, agree):
    """Press a button that asks first, and answer. The page asks a moment after the click."""
    page.once("dialog", lambda dialog: dialog.accept() if agree else dialog.dismiss())
    with page.expect_event("dialog"):
        button(page, name).click()
