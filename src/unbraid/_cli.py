"""The `unbraid` command."""

import argparse
import errno
import io
import sys
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from unbraid import __version__, _inspect
from unbraid._errors import UnbraidError
from unbraid._site.cache import SetupError

if TYPE_CHECKING:
    from unbraid._site.contents import Contents

_PORT = 8642


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "unbraid", description="Run language models from Python in a browser."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    site = argparse.ArgumentParser(add_help=False)
    site.add_argument(
        "--model",
        action="extend",
        nargs="+",
        default=[],
        metavar="MODEL",
        help="models to carry: preset names, TOML or GGUF files, URLs or "
        "hf:OWNER/REPOSITORY:Q4_K_M (default: the starter)",
    )
    site.add_argument(
        "--package",
        action="append",
        default=[],
        metavar="NAME",
        help="a further Python package to carry",
    )
    site.add_argument(
        "--page", type=Path, help="your own HTML file or folder, in place of the demo"
    )

    serve = commands.add_parser("serve", parents=[site], help="serve the site on this computer")
    serve.add_argument("--port", type=int, help=f"default: {_PORT}, or any if that is taken")
    serve.set_defaults(command=_serve)

    bundle = commands.add_parser("bundle", parents=[site], help="write the site as static files")
    bundle.add_argument("folder", type=Path, metavar="DIR")
    bundle.set_defaults(command=_bundle)

    run = commands.add_parser("run", parents=[site], help="run a script in headless Chromium")
    run.add_argument(
        "script", type=Path, metavar="SCRIPT.py", help="may use await at the top level"
    )
    run.add_argument("arguments", nargs="*", help="the script's own arguments")
    run.set_defaults(command=_run)

    kinds = "a GGUF, a tokenizer_config.json or a Jinja template"
    inspect = commands.add_parser("inspect", help="show what a model's template reveals")
    inspect.add_argument("file", type=Path, help=kinds)
    inspect.add_argument("--json", action="store_true", help="print the Format as JSON")
    inspect.set_defaults(command=_show)

    parse = commands.add_parser("parse", help="separate the output on standard input")
    parse.add_argument("--template", type=Path, required=True, metavar="FILE", help=kinds)
    parse.add_argument("--tools", type=Path, metavar="FILE", help="the offered tools, as JSON")
    parse.add_argument("--no-thinking", action="store_true", help="the prompt had thinking off")
    parse.add_argument("--partial", action="store_true", help="more output may follow")
    parse.set_defaults(command=_parse)
    return parser


def main(argv: list[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    options = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        return int(options.command(options) or 0)
    except ModuleNotFoundError as error:
        problem = (
            f"{error.name} is missing. This command needs unbraid installed with its [site] extra."
        )
    except (UnbraidError, SetupError, OSError, SyntaxError, UnicodeError) as error:
        problem = str(error)
    except KeyboardInterrupt:
        return 130
    print(f"unbraid: {problem}", file=sys.stderr)
    return 1


def _platform(options: argparse.Namespace) -> "Contents":
    """All of the site but its pages. A wrong `--page` is refused first, since this can be slow."""
    from unbraid._site import contents, selection

    if options.page:
        selection.check_exists(options.page)
    return contents.platform(options.model, options.package)


def _serve(options: argparse.Namespace) -> None:
    from unbraid._site import contents, report, server

    platform, warn = _platform(options), report.Warner()
    site: Contents = {}

    def refresh() -> None:
        nonlocal site
        site = contents.pages(options.page, platform, report=warn) | platform

    refresh()
    with ExitStack() as stack:
        try:
            port = _PORT if options.port is None else options.port
            address = stack.enter_context(server.serving(lambda: site, port, refresh))
        except OSError as error:
            if options.port or error.errno != errno.EADDRINUSE:
                raise
            address = stack.enter_context(server.serving(lambda: site, 0, refresh))
        print(f"Serving at {address} (Ctrl+C stops it)", flush=True)
        threading.Event().wait()


def _bundle(options: argparse.Namespace) -> None:
    from unbraid._site import bundle, contents, report

    bundle.owned_files(options.folder)
    platform = _platform(options)
    pages = contents.pages(options.page, platform, options.folder, report.print_selection)
    bundle.write(options.folder, pages | platform)
    report.print_platform(platform)
    print(f"Wrote {options.folder}. Put it on any static host that has https.")


def _run(options: argparse.Namespace) -> int:
    from unbraid._site import contents, report, runner

    options.script.stat()
    platform = _platform(options)
    site = contents.pages(options.page, platform, report=report.Warner()) | platform
    return runner.run_script(options.script, options.arguments, site)


def _show(options: argparse.Namespace) -> None:
    print(*_inspect.inspection(options.file, options.json), sep="\n")


def _parse(options: argparse.Namespace) -> None:
    output = sys.stdin.buffer.read().decode("utf-8-sig")
    print(
        _inspect.parsed(
            options.template, output, options.tools, not options.no_thinking, options.partial
        )
    )
