"""Runs inside the demo's page, and lets a test say what the real model writes, and when.

Each text in `window.outputs` is forced on the model, by a grammar, as one reply. At a `PAUSE` in
it, the reply is held back until the test sets `window.paused` to false. With no text left, the
model answers greedily. `window.prompts` lists the prompts, and `window.movePreset(name, url)` gives
a preset another source.
"""

import asyncio
from contextlib import aclosing
from dataclasses import replace

import js
from pyodide.ffi import create_proxy

from unbraid import presets
from unbraid._backends.llama import LlamaBackend
from unbraid._decoding.constraints import Text
from unbraid._decoding.requests import Chunk

PAUSE = "⏸"


class Rig:
    def __init__(self, complete):
        self.real_complete = complete
        self.prompt = None
        self.output = ""

    def output_for(self, request):
        """A reply may take several requests. If steering has changed it, the next text follows."""
        if request.prompt is not self.prompt:
            self.prompt, self.output = request.prompt, js.outputs.shift() or ""
            js.prompts.push(request.prompt.text)
        if self.output and not self.output.replace(PAUSE, "").startswith(request.written):
            self.output = request.written + js.outputs.shift()
        return self.output

    async def complete(self, backend, request):
        is_reply = request.sampling.get("max_tokens") != 0
        output, length = self.output_for(request) if is_reply else "", len(request.written)
        request = replace(request, sampling={**request.sampling, "temperature": 0})
        if output:
            request = replace(request, constraint=Text(output.replace(PAUSE, "")[length:]))
        async with aclosing(self.real_complete(backend, request)) as chunks:
            async for chunk in chunks:
                if output and isinstance(chunk, Chunk) and 0 <= self.output.find(PAUSE) <= length:
                    self.output, js.paused = output.replace(PAUSE, ""), True
                    while js.paused:
                        await asyncio.sleep(0.02)
                length += len(getattr(chunk, "text", ""))
                yield chunk


js.outputs, js.prompts, js.paused = js.Array.new(), js.Array.new(), False
js.movePreset = create_proxy(lambda name, url: vars(getattr(presets, name)).update(source=url))
rig = Rig(LlamaBackend.complete)
LlamaBackend.complete = lambda backend, request: rig.complete(backend, request)
