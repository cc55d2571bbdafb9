"""Visits to a bundled site, in the `tab` fixture and on the `host` fixture."""

SHOWN = "document.readyState === 'complete' && [document.title, window.script].join()"


def version(name):
    """A site whose page and script each say which version they belong to."""
    return {
        "index.html": f"<!doctype html><title>{name}</title><script src=app.js></script><input>",
        "app.js": f"window.script = '{name}'",
        "later.txt": name,
    }


def text_of(tab, url):
    return tab.value(f"(await fetch({url!r})).text()")


def first_visit(tab, host):
    """Open the site, and wait past its reload. Gives whether all of it could be stored."""
    tab.open(host.app)
    return tab.until("crossOriginIsolated && window.unbraidStored && [await unbraidStored]")[0]


def shown(tab, host):
    """Open the site. Gives the version of its page and that of its script."""
    tab.open(host.app)
    return tab.until(SHOWN)


def requested(host):
    return " ".join(path for path, _ in host.requests)
