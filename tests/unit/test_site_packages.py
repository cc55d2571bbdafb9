"""`--package` resolves for Pyodide, whatever computer builds the site."""

from wheel.wheelfile import WheelFile

from unbraid._site import packages

NEEDS = {
    "app": [
        'unbraid-test-web[fast]; sys_platform == "emscripten" and python_version >= "3.14"',
        'unbraid-test-absent; sys_platform != "emscripten" or python_version < "3.14"',
        'unbraid-test-absent; extra == "desktop"',
        'unbraid-test-plots; extra == "plots"',
    ],
    "web": ['unbraid-test-speed; extra == "fast"'],
    "speed": [],
    "plots": [],
}


def write_wheel(folder, name, needs, version="1.0"):
    stem = f"{name.replace('-', '_')}-{version}"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    lines += [f"Provides-Extra: {extra}" for extra in ("desktop", "plots", "fast")]
    lines += [f"Requires-Dist: {need}" for need in needs]
    with WheelFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(lines))
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")


def test_markers_and_extras_are_read_for_pyodide(tmp_path, monkeypatch):
    for name, needs in NEEDS.items():
        write_wheel(tmp_path, f"unbraid-test-{name}", needs)
    write_wheel(tmp_path, "markupsafe", [], version=packages._MARKUPSAFE.partition("==")[2])
    monkeypatch.setattr(packages, "_PINNED", ())
    monkeypatch.setattr(packages, "_markupsafe", lambda: tmp_path)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    info = packages.pyodide_info()
    monkeypatch.setattr(packages, "pyodide_info", lambda: info)
    monkeypatch.setenv("UNBRAID_CACHE", str(tmp_path / "cache"))
    asked = ["unbraid-test-app[plots]"]
    entries = packages.lock_entries(packages.fetch(asked), asked)
    assert entries["unbraid-test-app"]["depends"] == ["unbraid-test-plots", "unbraid-test-web"]
    assert entries["unbraid-test-web"]["depends"] == ["unbraid-test-speed"]
