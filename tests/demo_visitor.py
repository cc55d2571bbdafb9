"""A visitor of the demo, who acts on its state with no page."""

import asyncio

from demo_doubles import Documents, Memory, Store, file, until

from demo.state.drafts import Draft
from demo.state.entries import Question
from demo.state.session import Session
from unbraid import ParseResult
from unbraid.testing import ScriptedEngine


class Visitor:
    """Keeps what a browser would keep over a reload."""

    def __init__(self):
        self.store, self.documents, self.memory = Store(), Documents(), Memory()
        self.on_event = lambda: None

    async def visit(self, *outputs, id="", engine=None, **options):
        stores = self.store, self.documents, self.memory
        self.session = Session(*stores, id, lambda: None, lambda: self.on_event())
        self.engine = self.session.models.engine = engine or ScriptedEngine(outputs, **options)
        self.engine.supports_images = False
        await self.settle()
        return self.chat

    async def reload(self, *outputs):
        await self.settle()
        return await self.visit(*outputs, id=self.chat.id)

    async def settle(self):
        await until(lambda: len(asyncio.all_tasks()) == 1)
        await asyncio.sleep(0)
        await until(lambda: len(asyncio.all_tasks()) == 1)

    async def ask(self, text):
        self.chat.edit(Draft(text))
        self.chat.send()
        await self.settle()

    async def regenerate(self):
        self.chat.regenerate()
        await self.settle()

    async def drop(self, name, data):
        self.session.add([file(name, data)])
        await self.settle()

    @property
    def chat(self):
        return self.session.chat

    @property
    def shown(self):
        return [
            entry.text
            if isinstance(entry, Question)
            else ParseResult.from_events(entry.events).content
            for entry in self.chat.thread.entries
        ]

    @property
    def notices(self):
        return [notice.text for notice in self.session.notices.shown.values()]
