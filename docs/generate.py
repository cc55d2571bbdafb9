"""`./build.sh docs [FOLDER]`: writes the generated pages, and builds the manual as a site."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

import model_tables
import reference

DOCS = Path(__file__).parent


def generated_pages(templates: Path | None) -> dict[Path, str]:
    """The text of each page that is made from the code."""
    return {DOCS / "api.md": reference.page(), DOCS / "models.md": model_tables.page(templates)}


def build_site(root: Path, site: Path) -> subprocess.CompletedProcess[str]:
    """Run Sphinx. It fails on a broken link, and on a page that the README does not list."""
    options = ["--quiet", "--fail-on-warning", "--fresh-env", "--conf-dir", DOCS]
    command = [sys.executable, "-m", "sphinx", *options, root, site]
    done = subprocess.run(command, capture_output=True, text=True)
    shutil.rmtree(site / ".doctrees", ignore_errors=True)  # Sphinx's cache holds local paths.
    return done


def main() -> None:
    parser = argparse.ArgumentParser("./build.sh docs")
    parser.add_argument("folder", nargs="?", type=Path, help="published templates, for models.md")
    folder = parser.parse_args().folder
    if folder and not any(folder.glob("*.jinja")):
        parser.error(f"{folder} holds no .jinja file")
    for path, text in generated_pages(folder).items():
        path.write_text(text, encoding="utf-8")
    site = DOCS.parent / "dist/manual"
    shutil.rmtree(site, ignore_errors=True)
    if (done := build_site(DOCS.parent, site)).returncode:
        sys.exit(done.stderr)
    print(site / "index.html")


if __name__ == "__main__":
    main()
