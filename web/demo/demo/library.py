"""The list of stored chats, and the page's address, which names the open one."""

import asyncio
import time

import js

from demo.dom import action, get, make, on, on_action, on_files
from demo.state.exports import file_name, write_export
from demo.state.session import Session

_DOWNLOAD_SECONDS = 60


class Library:
    """Opens, deletes, exports and imports chats."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._id_in_address = session.chat.id
        run = session.notices.run
        on("open-chats", "click", lambda _: self._show())
        on("new-chat", "click", lambda _: self._open(""))
        on("export", "click", lambda _: self._export_open())
        on(js.window, "hashchange", lambda _: self._open(js.location.hash.removeprefix("#")))
        on_files("import", self._import)
        on_action(
            "chat-list",
            open=self._open,
            export=lambda id: run(self._export(id), "storage", "The chat was not exported."),
            delete=lambda id: run(self._delete(id), "storage", "The chat was not deleted."),
        )

    def draw(self) -> None:
        """Put the open chat's id into the address, so that a reload finds it."""
        if (id := self._session.chat.id) != self._id_in_address:
            self._id_in_address = id
            address = js.location.pathname + js.location.search + (f"#{id}" if id else "")
            js.history.replaceState(None, "", address)

    def _open(self, id: str) -> None:
        get("chats").close()
        self._session.open(id)
        get("message").focus()

    def _show(self) -> None:
        get("export").disabled = not self._session.chat.export()
        get("chat-list").replaceChildren()
        get("chats").showModal()
        self._session.notices.run(self._list(), "storage", "The chats cannot be listed.")

    async def _list(self) -> None:
        rows = []
        for one in await self._session.store.list():
            when = make("p", "note", time.strftime("%d %b %Y, %H:%M", time.localtime(one.updated)))
            buttons = [
                action(word, word.lower(), one.id, one.title, classes)
                for word, classes in (("Delete", "quiet"), ("Export", "quiet"), ("Open", ""))
            ]
            rows.append(make("li", "", make("div", "", one.title, when), *buttons))
        get("chat-list").replaceChildren(*rows or [make("li", "note", "No chats are stored yet.")])

    async def _delete(self, id: str) -> None:
        if js.confirm("Delete this chat? This cannot be undone."):
            await self._session.delete(id)
            await self._list()
            get("export").disabled = not self._session.chat.export()
            get("new-chat").focus()

    def _export_open(self) -> None:
        if export := self._session.chat.export():
            _download(*export)

    async def _export(self, id: str) -> None:
        if stored := await self._session.store.get(id):
            _download(file_name(stored.title), write_export(stored.text, stored.state))

    def _import(self, files: list[object]) -> None:
        get("chats").close()
        get("message").focus()
        self._session.import_chats(files)


def _download(name: str, text: str) -> None:
    url = js.URL.createObjectURL(js.Blob.new([text]))
    make("a", href=url, download=name).click()
    asyncio.get_running_loop().call_later(_DOWNLOAD_SECONDS, js.URL.revokeObjectURL, url)
