"""The backend for a model behind llama.cpp's `llama-server`."""

import json
import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any
from urllib.parse import quote

from unbraid._backends.http import Http, NetworkError
from unbraid._backends.llama import BackendError, Chunks, LlamaBackend, message_of
from unbraid._backends.protocol import ModelInfo
from unbraid._decoding.gbnf import Grammar, with_fixed_root
from unbraid._decoding.requests import NO_PENALTIES, Request
from unbraid._errors import LoadError
from unbraid._events import Error
from unbraid._models.preset import Preset
from unbraid._parsing.markers import MARKER
from unbraid._templates.images import IMAGE_MARKER
from unbraid._templates.prompt import Prompt

_JSON_LINE = re.compile(r"(?:data: ?|(error): ?)?(\{.*)")
"""A server-sent event, which some builds name `error`, or else a body that is not streamed."""
_HINTS = {
    401: "refused the API key. Pass the right one as api_key",
    404: "does not answer as llama-server does. Check the address",
    503: "is still loading its model. Try again shortly",
}


class Server:
    """Carries llama.cpp's requests and responses over HTTP."""

    def __init__(self, url: str, api_key: str | None) -> None:
        self._url = url
        self._http = Http({"Authorization": f"Bearer {api_key}"} if api_key else {})
        self._closed = False
        self.model: str | None = None
        """The model that each request names, for a server in router mode."""

    async def close(self) -> None:
        """Close the connections."""
        self._closed = True
        await self._http.close()

    async def ask(self, path: str, body: Any = None) -> Any:
        """The JSON object that a path answers with."""
        return self._decoded("".join([text async for text in self._text(path, body)]))

    async def _text(self, path: str, body: Any) -> AsyncGenerator[str, None]:
        status = 0
        if self.model and body:
            body = {**body, "model": self.model}
        elif self.model:
            path += f"?model={quote(self.model, safe='')}"
        try:
            async with aclosing(self._http.send(self._url + path, body)) as response:
                status = await anext(response)
                if status != 200:
                    detail = "".join([text async for text in response])
                    raise BackendError(self._refusal(status, detail), recoverable=True)
                async for text in response:
                    if self._closed:
                        raise NetworkError
                    yield text
        except NetworkError as error:
            if self._closed:
                raise BackendError("The engine was closed.", recoverable=False) from None
            what = "was cut off in mid-reply" if status else "cannot be reached"
            message = f"The server at {self._url} {what} ({error}). Check that it is running."
            raise BackendError(message, recoverable=True) from None

    def _refusal(self, status: int, detail: str) -> str:
        try:
            detail = message_of(json.loads(detail)["error"])
        except (ValueError, TypeError, KeyError):
            detail = f"HTTP {status}"
        return f"The server at {self._url} {_HINTS.get(status) or f'refused: {detail}'}."

    async def chunks(self, body: dict[str, Any]) -> Chunks:
        """The response to a completion request."""
        has_images = isinstance(body["prompt"], dict)
        path = "/completion" if has_images else "/v1/completions"  # Only the first takes images.
        async with aclosing(self._lines(path, body)) as lines:
            async for line in lines:
                if found := _JSON_LINE.fullmatch(line):
                    chunk = self._decoded(found[2])
                    chunk = {"error": chunk} if found[1] else chunk
                    yield _as_openai(chunk) if has_images else chunk

    async def _lines(self, path: str, body: Any) -> AsyncGenerator[str, None]:
        rest = ""
        async with aclosing(self._text(path, body)) as texts:
            async for text in texts:
                *lines, rest = (rest + text).split("\n")
                for line in lines:
                    yield line
        if not rest.startswith("data:"):  # An event with no line break was cut off.
            yield rest

    async def embeddings(self, body: dict[str, Any]) -> Any:
        """The response to an embedding request."""
        return await self.ask("/v1/embeddings", body)

    async def image_marker(self) -> str:
        """The text that stands for an image. A server makes up a new one each time it starts."""
        return _image_marker(await self.ask("/props"))

    def _decoded(self, text: str) -> dict[str, Any]:
        try:
            return dict(json.loads(text))
        except (ValueError, TypeError):
            message = f"The server at {self._url} {_HINTS[404]}: it sent something other than JSON."
            raise BackendError(message, recoverable=True) from None


def _as_openai(chunk: dict[str, Any]) -> dict[str, Any]:
    """A chunk of /completion in the shape of /v1/completions."""
    reason = "length" if chunk.get("stop_type") == "limit" else "stop"
    choice = {
        "text": chunk.get("content"),
        "finish_reason": reason if chunk.get("stop") else None,
        "logprobs": {"content": chunk.get("completion_probabilities")},
    }
    return chunk | {"choices": [choice]}


def _image_marker(properties: dict[str, Any]) -> str:
    return str(properties.get("media_marker") or IMAGE_MARKER)


class ServerBackend(LlamaBackend):
    """llama.cpp as a server, which can count tokens, has slots, and may ignore a wrong grammar."""

    transport: Server
    _slot: int | None = None
    _prompt: Prompt | None = None
    _was_left = False
    """The last request was left before its end."""

    async def count_tokens(self, text: str, images: Sequence[str] = ()) -> int | Error:
        """The length of a prompt."""
        if images:  # /tokenize takes none.
            return await super().count_tokens(text, images)
        body = {"content": self._without_bos(text), "add_special": True, "parse_special": True}
        try:
            return len((await self.transport.ask("/tokenize", body)).get("tokens") or ())
        except BackendError as error:
            return Error(str(error), error.recoverable)

    async def _response(self, request: Request) -> Chunks:
        """The response, from the slot that has the prompt cached.

        A slot stays busy for a moment after its request is left. The server would give the next
        request to another slot, which has nothing cached, so each request names its slot.
        """
        body, reading = await self._whole_body(request), {}
        await self._check(request, body["prompt"])
        if request.slot is not None:
            body["id_slot"] = request.slot
        elif self._info.slots > 1:
            if request.prompt is not self._prompt and not self._was_left:
                reading = await self._take_slot(body["prompt"])
            body["id_slot"], self._prompt, self._was_left = self._slot, request.prompt, True
        async with aclosing(self.transport.chunks(body)) as chunks:
            async for chunk in chunks:
                timings = chunk.get("timings")
                yield chunk | {"timings": timings | reading} if isinstance(timings, dict) else chunk
        if request.slot is None:
            self._was_left = False

    async def _take_slot(self, prompt: Any) -> dict[str, Any]:
        """Learn which slot the server gives a prompt, and return the timings of reading it.

        This takes a request of its own, since a streamed response does not name its slot.
        """
        body = {"prompt": prompt, "n_predict": 0, "response_fields": ["id_slot", "timings"]}
        answer = await self.transport.ask("/completion", body)
        self._slot, timings = answer.get("id_slot", -1), answer.get("timings") or {}
        return {key: timings.get(key) for key in ("cache_n", "prompt_n", "prompt_ms")}

    async def _check(self, request: Request, prompt: Any) -> None:
        """Refuse a caller's grammar that the server cannot parse, which some builds ignore."""
        if isinstance(request.constraint, Grammar):
            grammar = with_fixed_root(request.constraint.text, "~")
            body = {"prompt": prompt, "grammar": grammar, "n_predict": 1}
            if (await self.transport.ask("/completion", body)).get("content") != "~":
                message = "The grammar is not valid GBNF with a root rule."
                raise BackendError(message, recoverable=True)


async def describe(server: Server, url: str, name: str | None) -> tuple[Preset, ModelInfo]:
    """Ask the server about its model."""
    try:
        properties = await server.ask("/props")
        model = await _listed_model(server, url, name)
        if properties.get("role") == "router":
            server.model = model["id"]
            properties = await server.ask("/props")  # This loads the model.
            model = await _listed_model(server, url, server.model)
        added = await server.ask("/tokenize", {"content": "", "add_special": True})
        control_tokens = await _control_tokens(server, model["meta"]["n_vocab"])
        info = ModelInfo(
            chat_template=properties.get("chat_template_tool_use") or properties["chat_template"],
            context=properties["default_generation_settings"]["n_ctx"],
            device="server",
            bos_token=properties["bos_token"],
            eos_token=properties["eos_token"],
            adds_bos=bool(added["tokens"]),
            control_tokens=control_tokens | {_image_marker(properties)},
            slots=int(properties.get("total_slots") or 1),
            parameters=int(model["meta"].get("n_params") or 0),
            size=int(model["meta"].get("size") or 0),
            supports_images=bool((properties.get("modalities") or {}).get("vision")),
        )
        defaults = properties["default_generation_settings"].get("params") or {}
        # The decoder has to know of the server's own penalties, to lift them inside calls.
        penalties = {
            name: defaults[name]
            for name, none in NO_PENALTIES.items()
            if defaults.get(name, none) != none
        }
    except BackendError as error:
        raise LoadError(str(error)) from None
    except (ValueError, TypeError, LookupError, AttributeError):
        raise LoadError(f"The server at {url} {_HINTS[404]}.") from None
    return Preset(model["id"], url, context=info.context, sampling=penalties), info


async def _listed_model(server: Server, url: str, name: str | None) -> dict[str, Any]:
    """The model of that name, or the only one."""
    listed = (await server.ask("/v1/models"))["data"]
    found = [one for one in listed if name in (None, one["id"], *one.get("aliases", ()))]
    if len(found) != 1:
        names = ", ".join(repr(one["id"]) for one in listed) or "none"
        problem = f"has no model {name!r}" if name else "needs to be told which model to run"
        raise LoadError(f"The server at {url} {problem}. Pass one of these as model: {names}.")
    return dict(found[0])


async def _control_tokens(server: Server, vocabulary_size: int) -> frozenset[str]:
    """The model's control tokens, which the server does not list.

    They are the markers in the vocabulary that are one token only when `parse_special` is on.
    """
    everything = await server.ask("/detokenize", {"tokens": list(range(vocabulary_size))})
    tags = {match.group() for match in MARKER.finditer(everything["content"])}
    pieces = []
    for special in (True, False):
        request = {"content": "\n".join(tags), "parse_special": special, "with_pieces": True}
        tokens = (await server.ask("/tokenize", request))["tokens"]
        pieces.append({token["piece"] for token in tokens if isinstance(token["piece"], str)})
    return frozenset(tags & (pieces[0] - pieces[1]))
