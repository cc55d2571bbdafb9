"""The tutorial's page, bundled by its own command, answers with its host gone."""

import shlex

import pytest
from hosts import static_host
from manual import blocks
from playwright.sync_api import expect

from unbraid._cli import main

pytestmark = pytest.mark.large
PATIENCE = 600_000
"""In milliseconds. The 1.7B model is slow on a busy machine."""


def of_tutorial(language):
    return [code for name, code in blocks(language).items() if name.startswith("tutorial-")]


def write_project(folder):
    """Each later piece of Python goes just above the last line of the first."""
    first, *additions = of_tutorial("python")
    *start, last = first.splitlines(keepends=True)
    (folder / "main.py").write_text("".join([*start, *additions, last]))
    (folder / "index.html").write_text(*of_tutorial("html"))


def ask(page, question):
    page.locator("#answer").evaluate("(answer) => answer.replaceChildren()")  # The last one.
    page.get_by_label("Question").fill(question)
    page.get_by_role("button", name="Ask").click()
    expect(page.locator("#answer")).not_to_be_empty(timeout=PATIENCE)
    expect(page.get_by_label("Question")).to_be_enabled(timeout=PATIENCE)
    return page.locator("#answer").inner_text(), page.locator("#notes").inner_text()


def test_it_calls_its_tool_and_reads_a_document_offline(page, tmp_path, monkeypatch):
    (project := tmp_path / "assistant").mkdir()
    write_project(project)
    (tmp_path / "handbook.md").write_text(*of_tutorial("markdown"))
    monkeypatch.chdir(project)
    (command,) = (one for one in of_tutorial("sh") if one.startswith("unbraid bundle"))
    assert main(shlex.split(command)[1:]) == 0

    with static_host(project / "site") as host:
        page.goto(host.url)
        expect(page.get_by_label("Question")).to_be_enabled(timeout=PATIENCE)
        page.get_by_label("Your documents").set_input_files(tmp_path / "handbook.md")
        expect(page.locator("#notes")).to_contain_text("Added handbook.md")
        assert page.evaluate("unbraidStored")
    page.reload()
    expect(page.get_by_label("Question")).to_be_enabled(timeout=PATIENCE)

    answer, notes = ask(page, "How many days are there between 2027-03-05 and 2027-06-01?")
    assert "88" in answer and "days_between gave 88" in notes
    page.get_by_label("Answer from them").check()
    answer, notes = ask(page, "How much vacation do I get?")
    assert "25" in answer and "Read handbook.md" in notes
