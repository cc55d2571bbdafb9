"""The notices. They sit under the header, or in the dialog that covers it."""

import js

from demo.dom import action, cross, get, make, on, on_action
from demo.state.notices import Notice, Notices, Topic


class NoticeBar:
    """Draws the notices, and serves their buttons."""

    def __init__(self, notices: Notices) -> None:
        self._notices = notices
        self._drawn: dict[Topic, Notice] = {}
        on_action("notices", dismiss=notices.clear, accept=self._accept)
        for dialog in js.document.querySelectorAll("dialog"):
            on(dialog, "close", lambda _: self._place())

    def draw(self) -> None:
        """Draw, if the notices have changed."""
        if self._drawn != self._notices.shown:
            self._drawn = dict(self._notices.shown)
            get("notices").replaceChildren(*(self._row(*one) for one in self._drawn.items()))
            self._place()

    @staticmethod
    def _place() -> None:
        top = js.document.querySelector("dialog[open] > form") or get("header")
        if top.nextElementSibling != get("notices"):
            top.after(get("notices"))

    @staticmethod
    def _row(topic: Topic, notice: Notice) -> object:
        offer = [action(notice.offer, "accept", topic)] if notice.offer else []
        body = make("div", "", make("p", "", notice.text), *offer)
        classes = "notice bad" if notice.is_error else "notice"
        return make("div", classes, body, cross("Dismiss", "dismiss", topic))

    def _accept(self, topic: Topic) -> None:
        accept = self._drawn[topic].accept
        self._notices.clear(topic)
        if accept:
            accept()
