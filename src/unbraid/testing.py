"""Engines for testing an app on CPython, without weights."""

from collections.abc import Iterable

from unbraid._backends.protocol import ModelInfo
from unbraid._backends.replay import CHARS_PER_TOKEN, Output, Replay
from unbraid._backends.scripted import Scripted
from unbraid._engine.engine import Engine
from unbraid._models.preset import Preset

__all__ = ["TEMPLATE", "ReplayEngine", "ScriptedEngine"]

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
        chunk_size: int = CHARS_PER_TOKEN,
        context: int = 32768,
    ) -> None:
        backend = Replay([outputs] if isinstance(outputs, str) else outputs, context, chunk_size)
        info = ModelInfo(chat_template, context, obeys_constraints=False, supports_images=True)
        super().__init__(backend, info, Preset("replay", context=context))
        self.prompts = backend.prompts
        """The prompt of each generation so far."""


class ScriptedEngine(Engine):
    """A model that means to write each of `outputs` in turn, and obeys whatever constrains it.

    It is steered, checked and asked again as a real model is, and each time that it is asked
    again it takes the next output. Four characters count as a token.
    """

    def __init__(
        self, outputs: Iterable[str], *, chat_template: str = TEMPLATE, context: int = 32768
    ) -> None:
        backend = Scripted([outputs] if isinstance(outputs, str) else outputs, context)
        info = ModelInfo(chat_template, context, supports_images=True)
        super().__init__(backend, info, Preset("scripted", context=context))
        self.prompts = backend.prompts
        """The prompt for each output so far."""
