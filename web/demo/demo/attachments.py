"""The indexed files and the draft's images, and the ways in which a file comes into the page."""

from dataclasses import replace
from typing import Any

import js

from demo.dom import cross, get, make, on, on_action, on_files, put
from demo.state.session import Session


class Attachments:
    """The row above the message box."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._drawn: tuple[list[str], tuple[str, ...]] = [], ()
        on("attach", "click", lambda _: get("attached").click())
        on_files("attached", session.add)
        on("message", "paste", self._pasted)
        for kind in ("dragover", "drop"):
            on(js.document, kind, self._dragged)
        on_action("attachments", file=self._remove_file, image=self._remove_image)

    def draw(self) -> None:
        """Draw, if there is a change."""
        names, images = list(self._session.files.names), self._session.chat.draft.images
        if (names, images) == self._drawn:
            return
        self._drawn, rows = (names, images), []
        for at, url in enumerate(images):
            picture = make("img", "", src=url, alt=f"Attached image {at + 1}")
            rows.append(
                make("li", "", picture, cross("Remove", "image", str(at), f"image {at + 1}"))
            )
        for name in names:
            rows.append(make("li", "", make("span", "", name), cross("Remove", "file", name, name)))
        get("attachments").replaceChildren(*rows)
        put("attachments", hidden=not rows)

    def _remove_file(self, name: str) -> None:
        self._session.files.remove(name)
        get("message").focus()

    def _remove_image(self, key: str) -> None:
        chat, at = self._session.chat, int(key)
        chat.edit(replace(chat.draft, images=chat.draft.images[:at] + chat.draft.images[at + 1 :]))
        get("message").focus()

    def _pasted(self, event: Any) -> None:
        """Attach pasted files, but not the picture that an office program copies beside text."""
        data = event.clipboardData
        if data.files.length and not ("text/html" in data.types and data.getData("text/plain")):
            event.preventDefault()
            self._session.add(list(data.files))

    def _dragged(self, event: Any) -> None:
        """Dragged text is left to the browser, which puts it into the box that it is dropped on."""
        if "Files" in event.dataTransfer.types:
            event.preventDefault()
            if event.type == "drop":
                for dialog in js.document.querySelectorAll("dialog[open]"):
                    dialog.close()
                self._session.add(list(event.dataTransfer.files))
