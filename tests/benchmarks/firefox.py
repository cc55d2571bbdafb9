"""Runs a page in the system's Firefox, which Playwright cannot drive."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from unbraid._site.cache import SetupError

PREFERENCES = 'user_pref("browser.dom.window.dump.enabled", true);'
MARK = "outcome:"


def page_for(script):
    """A page that runs the body of an async function, and prints what comes of it."""
    script = script.replace("<", r"\x3c")  # It occurs only in strings, where it could end the tag.
    return f"""<!doctype html><meta charset="utf-8"><script type="module">
      const run = async () => {{ {script} }};
      const failed = (error) => ({{ error: String(error) }});
      const outcome = await run().then((value) => ({{ value }}), failed);
      dump(`\\n{MARK}${{JSON.stringify(outcome)}}\\n`);
    </script>""".encode()


def outcome_of(url):
    """Open such a page, and give the value that it prints."""
    program = shutil.which("firefox") or shutil.which("firefox-esr")
    if not program:
        raise SetupError("Firefox was not found. Install it, or name the other groups.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        Path(profile, "user.js").write_text(PREFERENCES)
        command = [program, "--headless", "--no-remote", "--profile", profile, url]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        with subprocess.Popen(command, **pipes) as firefox:
            try:
                line = next((line for line in firefox.stdout if line.startswith(MARK)), None)
            finally:
                firefox.terminate()
    outcome = json.loads(line.removeprefix(MARK)) if line else {"error": "It exited early."}
    if "error" in outcome:
        raise SetupError(f"Firefox failed: {outcome['error']}")
    return outcome["value"]
