"""What stands in for the browser when the demo's state runs on CPython, and saved chats."""

import asyncio
import json
import uuid
from copy import deepcopy
from types import SimpleNamespace

from unbraid import Index, storage


def said(*texts, system=None):
    """A history in which the user and the assistant take turns."""
    first = [{"role": "system", "content": system}] if system else []
    roles = ("user", "assistant")
    return first + [{"role": roles[n % 2], "content": text} for n, text in enumerate(texts)]


def saved(messages, **more):
    data = {"format": "unbraid-chat", "version": 1, "date": "2027-01-02", "context": 0}
    data |= {"dropped": 0, "tokens_per_char": 0, "messages": messages}
    return json.dumps(data | more).encode()


class Memory(dict):
    def get(self, key):
        return super().get(key, "")

    def set(self, key, text):
        self[key] = text


class Store:
    def __init__(self):
        self.records = {}
        self.error = None

    async def save(self, text, over=None, *, title="", state):
        await asyncio.sleep(0)
        if self.error:
            raise self.error
        id = over.id if over else uuid.uuid4().hex
        self.records[id] = storage.Conversation(id, title, 0, 1, text, deepcopy(state))
        return await self.get(id)

    async def get(self, id):
        await asyncio.sleep(0)
        return self.records.get(id)

    async def delete(self, id):
        del self.records[id]


class Documents:
    """Keeps its one index in memory."""

    index = None

    async def open(self, embedder, **_):
        self.index = Index(embedder) if self.index is None else self.index
        return self.index

    async def sources(self):
        return [] if self.index is None else self.index.sources

    async def remove(self, source):
        await self.index.remove(source)


class Embedder:
    """Texts are alike if they name the same animals."""

    async def embed(self, texts):
        names = [[float(name in text) for name in ("fox", "owl")] for text in texts]
        return [[*found, float(not any(found))] for found in names]


def file(name, data):
    async def read():
        return SimpleNamespace(to_bytes=lambda: data)

    def part(start, end):
        return file(name, data[start:end])

    return SimpleNamespace(name=name, size=len(data), type="", arrayBuffer=read, slice=part)


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0)
