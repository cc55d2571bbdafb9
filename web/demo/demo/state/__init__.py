"""All that the demo knows and does. It never touches the page, and so also runs on CPython."""
