"""Which of a user's files `bundle` publishes, what it says, and what it adds to pages."""

import httpx
import pytest
from sites import small_platform, write_files

from unbraid import UsageError
from unbraid._cli import main
from unbraid._site import bundle, contents, markup, server
from unbraid._site.selection import select

PEM = "-----BEGIN OPENSSH PRIVATE KEY-----\n" + "A" * 64
PY = '<script type="py" {}></script>'
CONFIG = '{"interpreter": "./pyodide/pyodide.mjs", "packages": ["unbraid", "Num_Py>=2"]}'


@pytest.fixture
def bundled(tmp_path, monkeypatch, capsys):
    """Runs `unbraid bundle` in a folder, and gives the user's published files and the output."""
    monkeypatch.setattr(contents, "platform", small_platform)
    (tmp_path / "mine").mkdir()
    monkeypatch.chdir(tmp_path / "mine")

    def run(page, files, folder="site"):
        site = write_files(tmp_path / "mine", files) / folder
        assert main(["bundle", folder, "--page", page]) == 0
        names = {path.relative_to(site).as_posix() for path in site.rglob("*") if path.is_file()}
        ours = ("unbraid/", "pyodide/", "pyscript/", ".unbraid", ".nojekyll", ".gitattributes")
        mine = {name for name in names if not name.startswith(ours)} - {"service-worker.js"}
        return mine, capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("html", "files"),
    [
        ('<link rel=stylesheet href="a.css?v=2#x">', ["a.css"]),
        ("<IMG SRC=logo@2x.png><img src=' my%20photo.png '>", ["logo@2x.png", "my photo.png"]),
        ('<a href="notes%20%231.txt"><img src="photo[1].png">', ["notes #1.txt", "photo[1].png"]),
        ('<img src="Grèce/a&amp;b.png"><img src="img\\c.png">', ["Grèce/a&b.png", "img/c.png"]),
        (
            '<img srcset="a.png 1x,b,c.png 2x, d.png, e.png">',
            ["a.png", "b,c.png", "d.png", "e.png"],
        ),
        (
            "<style>@import 'a.css'; @media print { p { top: URL( b.png ) } }</style>",
            ["a.css", "b.png"],
        ),
        ("""<p style="background: image-set('a.png' 1x, url('b.png') 2x)">""", ["a.png", "b.png"]),
        (
            "<video poster=a.png><track src=b.vtt></video><object data=c.pdf>",
            ["a.png", "b.vtt", "c.pdf"],
        ),
        ("<template><img src=a.png></template><svg><use href=b.svg#c /></svg>", ["a.png", "b.svg"]),
        ("<img data-src=a.png onclick=\"play('b.mp3')\">", ["a.png", "b.mp3"]),
        ("<base href=static/><img src=a.png>", ["static/a.png"]),
        ("<a href=docs/></a><a href=about></a>", ["docs/index.html", "about.html"]),
        ("<script>p.innerHTML = `<img src='a.png'>`; fetch('b.csv')</script>", ["a.png", "b.csv"]),
        ('<script type=importmap>{"imports": {"a": "./lib/a.js"}}</script>', ["lib/a.js"]),
        ("<script src=node_modules/a/b.js></script>", ["node_modules/a/b.js"]),
        ("<script type=py>\n    x = 1\n    await pyfetch('a.json')</script>", ["a.json"]),
        (r"<script>fetch('it\'s.csv'); fetch('NEWS')</script>", ["it's.csv", "NEWS"]),
        (r'<script type=py>show(f"<img src=\"a.png\">{name}")</script>', ["a.png"]),
        (PY.format("""config='{"files": {"{D}": "./lib", "{D}/a.py": ""}}'"""), ["lib/a.py"]),
        (
            PY.format("""config='{"packages": ["./a-1-py3-none-any.whl"]}'"""),
            ["a-1-py3-none-any.whl"],
        ),
        ('<py-config>[[fetch]]\nfrom = "d/"\nfiles = ["LICENSE"]</py-config>', ["d/LICENSE"]),
        ("<link rel=prefetch href=public.pem>", ["public.pem"]),
    ],
)
def test_a_page_brings_what_it_names(tmp_path, html, files):
    write_files(tmp_path, dict.fromkeys([*files, "other.txt"], "") | {"my.html": html})
    selection = select(tmp_path / "my.html")
    assert selection.files.keys() == {"index.html", "my.html", *files}
    assert not selection.warnings


def test_files_bring_what_they_name_in_turn(bundled):
    files = {
        "my.html": "<link href=css/main.css><script type=module src=js/app.js></script>"
        "<link rel=manifest href=app.webmanifest>" + PY.format("src=py/main.py config=py/app.toml"),
        "css/main.css": "@import url(more.css); p { background: url(../img/bg.png) }",
        "css/more.css": "@import 'main.css'; @font-face { src: url(a.woff2?#x) format('woff2') }",
        "js/app.js": "import './lib/a.js'; fetch('data.json'); new URL('w.wasm', import.meta.url)",
        "js/lib/a.js": "export * from '../b.js'; import('./c.js'); import 'lit'",
        "app.webmanifest": '{"icons": [{"src": "img/icon.png"}]}',
        "py/app.toml": '\ufeff[files]\r\n"util.py" = ""\r\n[js_modules.main]\r\n"m.js" = "m"',
        "py/main.py": "picture.src = 'img/py.png'",
    }
    leaves = "img/bg.png css/a.woff2 data.json js/w.wasm js/b.js js/lib/c.js img/icon.png"
    files |= dict.fromkeys([*leaves.split(), "py/util.py", "py/m.js", "img/py.png"], "")
    published, said = bundled("my.html", files | {"img/other.png": ""})
    assert published == {"index.html", *files}
    assert all(f"  {name}\n" in said for name in published)
    assert "Warning" not in said


def test_comments_and_prose_name_nothing(bundled):
    page = """<!-- <img src="a.txt"> --><p title="a.txt">"a.txt"</p><textarea><img src="a.txt"></textarea>
    <style>/* url("a.txt") */</style><script>// fetch("a.txt")\n/* "a.txt" */</script>
    <script type="py"># open("a.txt")</script><py-config># "a.txt"</py-config>"""  # noqa: E501
    assert bundled("my.html", {"my.html": page, "a.txt": ""})[0] == {"index.html", "my.html"}


@pytest.mark.parametrize("page", ["index.html", "."])
def test_nothing_is_taken_from_outside_the_folder(bundled, tmp_path, page):
    write_files(tmp_path, {"private/a.txt": "", "mine/.env": "", "mine/real.txt": ""})
    links = {"file.txt": "../private/a.txt", "dir": "../private", "b.txt": ".env", "loop": "."}
    for name, target in (links | {"fine.txt": "real.txt"}).items():
        (tmp_path / "mine" / name).symlink_to(target)
    outside = [
        "file.txt",
        "dir/a.txt",
        "b.txt",
        "../private/a.txt",
        "a/%2e%2e/%2e%2e/private/a.txt",
    ]
    outside += [f"{tmp_path}/private/a.txt", f"%2F{tmp_path}/private/a.txt"]
    html = "".join(f'<a href="{url}"></a>' for url in [*outside, "fine.txt", "real.txt"])
    published, said = bundled(page, {"index.html": html, "a/.keep": ""})
    assert published == {"index.html", "fine.txt", "real.txt"}
    assert all(f"index.html names {url}, which" in said for url in outside)


def test_what_is_missing_is_named(bundled):
    page = f"""<img src=gone.png><link href=a.css><script>fetch("gone.json"); log("a.b")</script>
    <img src=/root.png><a href=#top></a><a href=mailto:a@b.invalid></a><img src=//cdn.invalid/a.png>
    <script src=pyscript/core.js></script><script type=py config='{CONFIG}'></script>
    <py-config>[files]\n./a.py = ""</py-config>"""
    files = {"my.html": page, "a.css": "p { background: url(lost.png) }", "root.png": ""}
    said = bundled("my.html", files)[1]
    assert [line for line in said.splitlines() if line.startswith("Warning")] == [
        "Warning: The config in my.html is neither JSON nor TOML, so the files that it lists were "
        "not looked for.",
        "Warning: a.css names lost.png, which was not found.",
        "Warning: my.html names /root.png, which works only at the root of a host. "
        "Make it relative.",
        "Warning: my.html names gone.json, which was not found.",
        "Warning: my.html names gone.png, which was not found.",
        "Warning: my.html names the package Num_Py, which is missing. Add --package Num_Py.",
    ]


def test_a_folder_keeps_its_secrets_and_says_so(bundled):
    private = {"py311/pyvenv.cfg": "", "venv/a.py": "", "node_modules/a.js": "", ".git/config": ""}
    private |= {"deploy": PEM, "google.json": PEM.replace("\n", "\\n"), "named.txt": PEM}
    names = "secrets.env .env prod.env.local id_rsa.pem id_ed25519 tls.KEY secrets.toml token.txt "
    names += "credentials.json client_secret_1.apps.json api_key.js index.html.bak "
    names += "secrets/database.txt"
    private |= dict.fromkeys(names.split(), "")
    public = dict.fromkeys(["secret.png", "password.html", "env.js", "tokenizer.json"], "")
    public |= {".well-known/security.txt": "", "password/index.html": ""}
    public["index.html"] = "<a href=named.txt><a href=password/><script>fetch('secrets.env')"
    published, said = bundled(".", private | public)
    assert published == public.keys()
    assert all(f"Left out {name.partition('/')[0]}" in said for name in private)


def test_a_bundle_inside_its_folder_is_updated_and_never_swallowed(bundled, tmp_path):
    bundled(".", {"index.html": "one", "old/a.txt": ""})
    (tmp_path / "mine/old/a.txt").unlink()
    assert bundled(".", {"index.html": "two"})[0] == {"index.html"}
    assert (tmp_path / "mine/site/index.html").read_text().endswith("two")
    assert not (tmp_path / "mine/site/old").exists()
    published, said = bundled(".", {}, folder="out/other")
    assert published == {"index.html"}
    assert "Left out site/, which is a bundle." in said


def test_a_bundle_replaces_only_its_own_files(tmp_path):
    bundle.write(tmp_path, {"index.html": b"<!doctype html><p>", "old.py": b""})
    (tmp_path / "CNAME").write_text("mine")
    bundle.write(tmp_path, {"index.html": b"<p>"})
    assert not (tmp_path / "old.py").exists()
    with pytest.raises(UsageError, match="CNAME was not written"):
        bundle.write(tmp_path, {"CNAME": b""})
    assert (tmp_path / "CNAME").read_text() == "mine"


def test_a_foreign_folder_is_refused(tmp_path, capsys):
    (tmp_path / "index.html").write_text("mine")
    assert main(["bundle", str(tmp_path)]) == 1
    assert "not empty" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["index.html"]


def test_a_sites_own_service_worker_is_kept(bundled, tmp_path):
    said = bundled(".", {"index.html": "<p>", "service-worker.js": "// mine"})[1]
    assert (tmp_path / "mine/site/service-worker.js").read_text() == "// mine"
    assert "register.js" not in (tmp_path / "mine/site/index.html").read_text()
    assert "service-worker.js is the site's own service worker" in said


def test_fragments_and_templates_are_not_changed(bundled, tmp_path):
    config = """config='{"files": {"template.html": ""}}'"""
    files = {"prompt.html": "<p>Say <b>{{ it }}</b>", "template.html": "<!doctype html><title>"}
    bundled(".", files | {"index.html": PY.format(config), "about.html": "<title>About</title>"})
    site = tmp_path / "mine/site"
    assert {name: (site / name).read_text() for name in files} == files
    assert "register.js" in (site / "about.html").read_text()


ADDED = '<script src="../unbraid/status.js"></script>\n'
BOTH = '<meta charset="utf-8">\n' + ADDED


@pytest.mark.parametrize(
    ("before", "added", "after", "encoding"),
    [
        ("<!doctype html>\n", BOTH, '<script type="py">print("<head>")</script>', "utf-8"),
        (
            "<!-- é <head> -->\r\n<!DOCTYPE html>\r\n<html lang='>'><HEAD>\r\n",
            BOTH,
            "<base>",
            "utf-8",
        ),
        ("", BOTH, "Grèce <header>", "utf-8-sig"),
        ("<head><meta charset=latin1 />", ADDED, "<title>è</title>", "latin-1"),
        ("<head>", ADDED, "<title>è</title><meta charset=utf-8>", "utf-8"),
        ("<html>", ADDED, "<p>Grèce", "cp1252"),
        ("<!doctype html>", BOTH, "<![?]>", "utf-8"),
    ],
)
def test_tags_are_added_at_the_start_and_nothing_else_changes(before, added, after, encoding):
    page = markup.prepared("sub/a.html", (before + after).encode(encoding))
    assert page == (before + added + after).encode(encoding)


def test_the_server_has_the_bundles_files_and_sees_edits(bundled, tmp_path):
    files = {"index.html": "é", "notes #1.txt": "a", "docs/index.html": "", "a.env": ""}
    published, site = bundled(".", files)[0], {}
    with server.serving(
        lambda: site, 0, lambda: site.update(contents.pages(tmp_path / "mine"))
    ) as url:
        assert httpx.get(url).text.endswith('status.js"></script>\né')
        assert site.keys() == {*published, "unbraid/status.js"}
        assert httpx.get(f"{url}notes%20%231.txt").text == "a"
        assert httpx.get(f"{url}docs").headers["Location"] == "/docs/"
        for agent, policy in {"Chrome/156": "credentialless", "Safari/605": "require-corp"}.items():
            headers = httpx.get(url, headers={"User-Agent": agent}).headers
            assert headers["Cross-Origin-Embedder-Policy"] == policy
        assert httpx.get(f"{url}a.env").status_code == 404
        write_files(tmp_path / "mine", {"new.txt": "b"})
        assert httpx.get(f"{url}new.txt").text == "b"
        (tmp_path / "mine/index.html").unlink()
        assert "has no index.html" in httpx.get(url).text
