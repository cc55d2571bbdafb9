"""The endpoints, in plain JSON values."""

import json
from typing import TypeVar

from unbraid._engine.embedder import Embedder
from unbraid._engine.engine import Engine
from unbraid.openai._chat import chat_completion
from unbraid.openai._completion import Chunks
from unbraid.openai._embeddings import embeddings
from unbraid.openai._errors import ApiError, Json
from unbraid.openai._parameters import Parameters
from unbraid.openai._text import text_completion

T = TypeVar("T")


class Routes:
    """Answers requests."""

    def __init__(self, engine: Engine | None, embedder: Embedder | None) -> None:
        self._engine = engine
        self._embedder = embedder

    async def answer(self, method: str, path: str, body: bytes) -> Json | Chunks:
        """The body of a response, or its chunks. It may raise `ApiError`."""
        match method, path:
            case "POST", "chat/completions":
                engine = _loaded(self._engine, "engine")
                return await chat_completion(engine, _parameters(body)).response()
            case "POST", "completions":
                engine = _loaded(self._engine, "engine")
                return await text_completion(engine, _parameters(body)).response()
            case "POST", "embeddings":
                return await embeddings(_loaded(self._embedder, "embedder"), _parameters(body))
            case "GET", "models":
                return {"object": "list", "data": self._models()}
            case "GET", _ if path.startswith("models/"):
                return self._model(path.removeprefix("models/"))
        raise ApiError(
            f"unbraid does not support {method} /{path}. It answers chat.completions.create, "
            "completions.create, embeddings.create, models.list and models.retrieve.",
            "unknown_url",
            status=404,
        )

    def _models(self) -> list[Json]:
        names = [self._engine.preset.name] if self._engine else []
        names += [self._embedder.name] if self._embedder else []
        return [{"id": name, "object": "model", "created": 0, "owned_by": "user"} for name in names]

    def _model(self, name: str) -> Json:
        models = {model["id"]: model for model in self._models()}
        if name not in models:
            message = f"There is no model {name!r}. This client has {', '.join(models)}."
            raise ApiError(message, "model_not_found", "model", status=404)
        return models[name]


def _loaded(model: T | None, keyword: str) -> T:
    if model is None:
        message = f"This client has no {keyword}. Pass one: unbraid.openai.client({keyword}=...)."
        raise ApiError(message, "model_not_found", "model", status=404)
    return model


def _parameters(body: bytes) -> Parameters:
    try:
        parameters = Parameters(json.loads(body))
    except (ValueError, RecursionError) as error:
        raise ApiError(f"The request is not JSON ({error}).", "invalid_json") from None
    parameters.require("model", str)  # Any name will do, so that a program runs unchanged.
    return parameters
