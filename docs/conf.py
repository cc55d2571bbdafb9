"""Sphinx's settings. The pages are plain Markdown, so that a repository's host shows them too."""

import re
import shutil

project = html_title = "unbraid"
extensions = ["myst_parser"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md"]
myst_heading_anchors = 4
html_theme = "furo"
html_show_copyright = html_copy_source = False
# A notebook's cell may hold a line that is not Python, such as %pip.
suppress_warnings = ["misc.highlighting_failure"]


def add_navigation(app, name, source):
    """Make the sidebar from the README's tables of pages. Each table's heading is a caption."""
    if name != root_doc:
        return
    manual = source[0].partition("## Manual")[2]
    for caption, rows in re.findall(r"^\| (\w[^|]*) \|.*\n\|-.*\n((?:\|.*\n)+)", manual, re.M):
        if pages := re.findall(r"^\| \[.*?\]\((\S+)\.md\)", rows, re.M):
            lines = ["```{toctree}", ":hidden:", f":caption: {caption}", *pages, "```"]
            source[0] += "\n" + "\n".join(lines) + "\n"


def add_front_page(app, error):
    """A static host shows index.html."""
    if not error:
        shutil.copy(app.outdir / "README.html", app.outdir / "index.html")


def setup(app):
    app.connect("source-read", add_navigation)
    app.connect("build-finished", add_front_page)
