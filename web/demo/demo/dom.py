"""Small helpers over the page. Text always goes in as text."""

from collections.abc import Callable
from typing import Any

import js
from pyodide.ffi import JsException, create_proxy

_DOUBLE_CLICK_MS = 300


def get(id: str) -> Any:
    """The element with this id."""
    return js.document.getElementById(id)


def make(tag: str, classes: str = "", *children: Any, **attributes: str) -> Any:
    """A new element. Children are elements or text."""
    element = js.document.createElement(tag)
    if classes:
        element.className = classes
    for name, value in attributes.items():
        element.setAttribute(name.replace("_", "-"), value)
    element.append(*children)
    return element


def put(id: str, **properties: object) -> None:
    """Set those properties that differ, so that a caret stays and no text is announced twice."""
    element = get(id)
    for name, value in properties.items():
        if getattr(element, name) != value:
            setattr(element, name, value)


def action(text: str, name: str, key: str, subject: str = "", classes: str = "") -> Any:
    """A button in a list that `on_action` serves."""
    label = f"{text} {subject}".strip()
    attributes = {"data_action": name, "data_key": key, "aria_label": label, "type": "button"}
    return make("button", classes, text, **attributes)


def cross(word: str, name: str, key: str, subject: str = "") -> Any:
    """An `action` that takes something away. It shows a cross, and keeps its word as its label."""
    button = action(word, name, key, subject, "quiet")
    button.textContent = "×"
    return button


def on(target: Any, kind: str, handler: Callable[[Any], object]) -> None:
    """Listen for the life of the page."""

    def listener(event: Any) -> None:
        if kind == "submit":
            event.preventDefault()
        handler(event)

    element = get(target) if isinstance(target, str) else target
    element.addEventListener(kind, create_proxy(listener))


def on_single_click(**handlers: Callable[[], object]) -> None:
    """Serve buttons that take each other's place, where a double click would press two of them."""
    last = -_DOUBLE_CLICK_MS

    def clicked(event: Any) -> None:
        nonlocal last
        # A key press has a click count of 0, and not every touch screen counts a second tap.
        is_second = event.detail > 1 or (event.detail and event.timeStamp - last < _DOUBLE_CLICK_MS)
        last = event.timeStamp
        if not is_second:
            handlers[event.currentTarget.id]()

    for id in handlers:
        on(id, "click", clicked)


def on_action(id: str, **handlers: Callable[[Any], object]) -> None:
    """Serve the `action` buttons in a list, so that its rows need no listeners of their own."""

    def dispatch(event: Any) -> None:
        # After a first click, another row may have moved under the pointer.
        if event.detail < 2 and (button := event.target.closest("[data-action]")):
            handlers[button.dataset.action](button.dataset.key)

    on(id, "click", dispatch)


def on_files(id: str, handler: Callable[[list[Any]], object]) -> None:
    """Serve a file input, which is cleared so that the same file can be picked again."""

    def changed(event: Any) -> None:
        files, event.target.value = list(event.target.files), ""
        if files:
            handler(files)

    on(id, "change", changed)


class LocalStorage:
    """The state's `Memory`."""

    def get(self, key: str) -> str:
        """The text under a key, or else an empty one."""
        return str(js.localStorage.getItem(key) or "")

    def set(self, key: str, text: str) -> None:
        """Store text. One that has no room is not kept, and neither is an older one."""
        js.localStorage.removeItem(key)
        if text:
            try:
                js.localStorage.setItem(key, text)
            except JsException as error:
                js.console.warn(f"{key} will not outlast a reload: {error}")
