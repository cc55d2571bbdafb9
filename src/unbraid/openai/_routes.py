"""The endpoints, in plain JSON values."""

import json

from unbraid._engine.engine import Engine
from unbraid.openai._chat import chat_completion
from unbraid.openai._completion import Chunks
from unbraid.openai._errors import ApiError, Json
from unbraid.openai._parameters import Parameters
from unbraid.openai._text import text_completion


class Routes:
    """Answers requests."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def answer(self, method: str, path: str, body: bytes) -> Json | Chunks:
        """The body of a response, or its chunks. It may raise `ApiError`."""
        match method, path:
            case "POST", "chat/completions":
                return await chat_completion(self._engine, _parameters(body)).response()
            case "POST", "completions":
                return await text_completion(self._engine, _parameters(body)).response()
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
        names = [self._engine.preset.name]
        return [{"id": name, "object": "model", "created": 0, "owned_by": "user"} for name in names]

    def _model(self, name: str) -> Json:
        models = {model["id"]: model for model in self._models()}
        if name not in models:
            message = f"There is no model {name!r}. This client has {', '.join(models)}."
            raise ApiError(message, "model_not_found", "model", status=404)
        return models[name]


def _parameters(body: bytes) -> Parameters:
    try:
        parameters = Parameters(json.loads(body))
    except (ValueError, RecursionError) as error:
        raise ApiError(f"The request is not JSON ({error}).", "invalid_json") from None
    parameters.require("model", str)  # Any name will do, so that a program runs unchanged.
    return parameters
