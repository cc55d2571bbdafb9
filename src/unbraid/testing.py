"""`ReplayEngine`: test an app on CPython, without weights."""

import asyncio
from collections.abc import Iterable, Sequence

from unbraid._backends.protocol import ModelInfo, Raw, Request
from unbraid._engine.engine import Engine
from unbraid._events import Error, Token, Usage
from unbraid._models.preset import Preset

Output = str | Sequence[str | Usage | Error]

TEMPLATE = """\
{% if tools %}<|turn|>tools
{{ tools | tojson }}<|end|>
{% endif %}
{% for message in messages %}<|turn|>{{ message.role }}
{% if message.reasoning_content %}<think>
{{ message.reasoning_content }}
</think>
{% endif %}
{{ message.content }}{% for call in message.tool_calls %}

<tool_call>
{{ call.function | tojson }}
</tool_call>{% endfor %}<|end|>
{% endfor %}
{% if add_generation_prompt %}<|turn|>assistant
{% endif %}"""
"""The default template: `<think>` blocks, and JSON in `<tool_call>` tags."""
_CHARS_PER_TOKEN = 4


class _Replay:
    def __init__(self, outputs: Iterable[Output], chunk_size: int, context: int) -> None:
        self.prompts: list[str] = []
        self._outputs = iter(outputs)
        self._chunk_size = chunk_size
        self._context = context

    async def complete(self, request: Request) -> Raw:
        size = len(request.prompt) // _CHARS_PER_TOKEN
        if size >= self._context:
            message = f"The prompt is too long: {size} tokens, in a context of {self._context}."
            yield Error(message, recoverable=True, prompt_tokens=size)
            return
        self.prompts.append(request.prompt)
        output = next(self._outputs, None)
        if output is None:
            yield Error(f"ReplayEngine has no output left for generation {len(self.prompts)}.")
            return
        if isinstance(output, str):
            step = self._chunk_size
            output = [output[start : start + step] for start in range(0, len(output), step)]
        for count, chunk in enumerate(output):
            await asyncio.sleep(0)
            if not isinstance(chunk, str):
                yield chunk
                return
            if count == request.sampling.get("max_tokens"):
                yield Usage(size, 0, count, finish_reason="length")
                return
            yield Token(chunk)
        yield Usage(size, 0, len(output))

    async def close(self) -> None:
        self._outputs = iter(())


class ReplayEngine(Engine):
    """Plays one of `outputs` for each generation, exactly as given: no constraint applies.

    An output is raw text, or a list of chunks that may end in a `Usage` or an `Error`.
    A chunk counts as a token, and so do four characters of a prompt.
    """

    def __init__(
        self,
        outputs: Iterable[Output],
        *,
        chat_template: str = TEMPLATE,
        chunk_size: int = _CHARS_PER_TOKEN,
        context: int = 32768,
    ) -> None:
        replay = _Replay([outputs] if isinstance(outputs, str) else outputs, chunk_size, context)
        info = ModelInfo(chat_template, context, steerable=False)
        super().__init__(replay, info, Preset("replay", context=context))
        self.prompts = replay.prompts
        """The prompt of each generation so far."""
