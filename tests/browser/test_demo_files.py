"""Text files and images in the demo, from a bundle whose host has gone."""

import re
import shutil

import pictures
from demo_steps import (
    app_with_rig,
    articles,
    box,
    drop,
    last_prompt,
    new_chat,
    notices,
    reload,
    will_write,
)
from hosts import static_host
from pages import ask, button, open_demo
from playwright.sync_api import expect

from unbraid._cli import main
from unbraid._resources import WEB

HANDBOOK = b"""# Leave

Each employee gets 27 days of paid leave a year.
"""
OFFICE = b"The wifi password is tangerine."


def listed(page):
    return page.locator("#attachments li")


def passages_for(page, question):
    will_write(page, "Here it is.")
    ask(page, question)
    return articles(page).last.locator("blockquote")


def test_files_are_searched_and_images_are_seen_offline(page, tmp_path):
    source, folder = shutil.copytree(WEB / "demo", tmp_path / "demo"), tmp_path / "site"
    (source / "demo/app.py").write_bytes(app_with_rig())
    models = ["smollm2_135m", "minilm", "smolvlm_256m"]
    assert main(["bundle", str(folder), "--page", str(source), "--model", *models]) == 0
    circle = pictures.saved(pictures.shape("circle", "blue"), "PNG")
    word = pictures.saved(pictures.word("HOUSE"), orientation=6)
    with static_host(folder) as host:
        open_demo(page, host.url)
        drop(page, "handbook.md", HANDBOOK)
        button(page, "Load all-MiniLM-L6-v2").click()
        expect(listed(page)).to_have_text(["handbook.md×"])
        with page.expect_file_chooser() as chooser:
            button(page, "Attach").click()
        chooser.value.set_files({"name": "office.txt", "mimeType": "text/plain", "buffer": OFFICE})
        expect(listed(page)).to_have_count(2)
        passages = passages_for(page, "How much vacation do I get?")
        expect(passages).to_have_text([re.compile(r"^handbook\.md.*27 days", re.DOTALL)])
        assert "27 days" in last_prompt(page)

        drop(page, "circle.png", circle, "image/png", kind="paste")
        expect(notices(page)).to_contain_text("SmolLM2 135M cannot see images")
        button(page, "Load SmolVLM 256M").click()
        expect(button(page, "Model: SmolVLM 256M")).to_be_visible()
        expect(notices(page)).to_be_empty()

    reload(page)
    expect(articles(page)).to_have_count(2)
    expect(passages).to_have_count(1)
    expect(listed(page)).to_have_count(3)
    button(page, "Remove image 1").click()
    passages = passages_for(page, "What is the password?")
    expect(passages).to_have_text([re.compile(r"^office\.txt.*tangerine")])
    button(page, "Remove handbook.md").click()
    expect(listed(page)).to_have_text(["office.txt×"])
    button(page, "Remove office.txt").click()
    expect(listed(page)).to_have_count(0)

    new_chat(page)
    drop(page, "word.jpg", word, "image/jpeg")
    ask(page, "What word is written here?", wait=False)
    expect(articles(page).last).to_contain_text(re.compile("house", re.IGNORECASE), timeout=180_000)
    box(page).press("Escape")
    expect(button(page, "Send")).to_be_visible()
    page.reload()
    expect(articles(page).first.get_by_role("img")).to_have_js_property("naturalWidth", 640)
    expect(listed(page)).to_have_count(0)
