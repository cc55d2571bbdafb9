"""A request for a text completion, answered by `Engine.complete`."""

from functools import partial

from unbraid._engine.engine import Engine
from unbraid._events import Event, Logprob, Usage
from unbraid._streams import Stream
from unbraid.openai._completion import Completion, Kind, finish_reason, finite
from unbraid.openai._errors import Json, from_event, unsupported
from unbraid.openai._parameters import MAX_TOP_LOGPROBS, Parameters, blaming, sampling_options

_KIND = Kind("cmpl-", "text_completion", "text_completion")
_DEFAULT_MAX_TOKENS = 16
"""OpenAI's default."""
_LOGPROB_LISTS = ("tokens", "token_logprobs", "top_logprobs", "text_offset")


def text_completion(engine: Engine, parameters: Parameters) -> Completion:
    """Check a request, and prepare its response."""
    completion = Completion(_KIND, engine.preset.name, parameters)
    prompts = parameters.texts("prompt")
    choices = sampling_options(parameters)
    echoes = parameters.take("echo", bool)
    logprobs = parameters.count("logprobs", 0, MAX_TOP_LOGPROBS)
    parameters.given("user")
    parameters.refuse_unless({"suffix": ("",), "logit_bias": ({},), "best_of": (len(choices),)})
    parameters.finish()
    if echoes and logprobs is not None:
        raise unsupported("echo", "A prompt has no logprobs, so leave out one of the two.")

    def complete(prompt: str, sampling: Json) -> Stream:
        options: Json = {"max_tokens": _DEFAULT_MAX_TOKENS, "logprobs": logprobs} | sampling
        with blaming("prompt"):
            return engine.complete(prompt, **options)

    for prompt in prompts:
        new_choice = partial(_TextChoice, prompt, echoes, logprobs is not None)
        completion.add_prompt([(new_choice(), partial(complete, prompt, one)) for one in choices])
    return completion


class _TextChoice:
    """One choice of a text completion."""

    def __init__(self, prompt: str, echoes: bool, has_logprobs: bool) -> None:
        self.usage = Usage()
        self._echo = prompt if echoes else ""
        self._offset = len(prompt)
        self._has_logprobs = has_logprobs
        self._logprobs: list[Logprob] = []

    def feed(self, event: Event) -> list[Json]:
        match event.kind:
            case "logprob":
                self._logprobs.append(event)
            case "token":
                return [self._piece(event.text, None)]
            case "usage":
                self.usage = event
                return [self._piece("", finish_reason(event))]
            case "error":
                raise from_event(event, "prompt")
        return []

    def joined(self, pieces: list[Json]) -> Json:
        whole = pieces[-1] | {"text": "".join(piece["text"] for piece in pieces)}
        if self._has_logprobs:
            whole["logprobs"] = {
                name: [one for piece in pieces for one in piece["logprobs"][name]]
                for name in _LOGPROB_LISTS
            }
        return whole

    def _piece(self, text: str, reason: str | None) -> Json:
        text, self._echo = self._echo + text, ""
        logprobs = self._take_logprobs() if self._has_logprobs else None
        return {"text": text, "logprobs": logprobs, "finish_reason": reason}

    def _take_logprobs(self) -> Json:
        lists: Json = {name: [] for name in _LOGPROB_LISTS}
        for token in self._logprobs:
            lists["tokens"].append(token.text)
            lists["token_logprobs"].append(finite(token.logprob))
            top = {one.text: finite(one.logprob) for one in (*token.top, token)}
            lists["top_logprobs"].append(top)
            lists["text_offset"].append(self._offset)
            self._offset += len(token.text)
        self._logprobs = []
        return lists
