"""The chat demo. It uses only unbraid's public API.

`demo.state` holds all that the page knows. Each part of the page turns the visitor's actions into
calls on that state, and draws it.
"""

import js

from demo import markdown
from demo.attachments import Attachments
from demo.composer import Composer
from demo.dom import LocalStorage, put
from demo.inspector import Inspector
from demo.library import Library
from demo.notice_bar import NoticeBar
from demo.picker import Picker
from demo.settings_form import SettingsForm
from demo.state.session import Session
from demo.transcript import Transcript
from unbraid.storage import Conversations, Documents


class App:
    """Joins the parts of the page."""

    def __init__(self) -> None:
        chat_id = js.location.hash.removeprefix("#")
        stores = Conversations("demo"), Documents("demo"), LocalStorage()
        session = Session(*stores, chat_id, self._draw, self._follow)
        self._session = session
        self._transcript, self._inspector = Transcript(session), Inspector(session)
        self._parts = (
            Attachments(session),
            Composer(session),
            Library(session),
            NoticeBar(session.notices),
            Picker(session),
            SettingsForm(session),
        )

    def start(self) -> None:
        """Open the model and the chat that were open before a reload."""
        self._session.models.start()
        for button in js.document.querySelectorAll("button:disabled"):
            button.disabled = False
        self._draw()
        markdown.parser()

    def _draw(self) -> None:
        for part in self._parts:
            part.draw()
        self._follow()

    def _follow(self) -> None:
        """Draw only what changes with each token."""
        self._transcript.draw()
        self._inspector.draw_soon()
        put("status", textContent=self._session.status)
