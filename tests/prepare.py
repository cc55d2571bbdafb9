"""Installs what the tests need, before they start. Two workers would both try to install it."""

from llama_server import program
from playwright.sync_api import sync_playwright

from unbraid._site import chromium, contents

PACKAGES = ["pytest", "tblib", "openai"]


def platform():
    """All of the tests' site but its pages."""
    return contents.platform(["smollm2_135m", "minilm"], PACKAGES)


if __name__ == "__main__":
    program()
    platform()
    with sync_playwright() as playwright:
        chromium.launch_options(playwright)
