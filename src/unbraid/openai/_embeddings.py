"""A request for embeddings."""

import base64
import struct
from collections.abc import Sequence

from unbraid._engine.embedder import Embedder, TextTooLongError
from unbraid._errors import GenerationError, UsageError
from unbraid.openai._errors import ApiError, Json, failed
from unbraid.openai._parameters import Parameters


async def embeddings(embedder: Embedder, parameters: Parameters) -> Json:
    """Check a request, and answer it."""
    texts = parameters.texts("input")
    encoding = parameters.one_of("encoding_format", "float", "base64")
    parameters.given("user")
    # Only a model that was trained for it keeps its meaning in a shortened vector.
    parameters.refuse_unless({"dimensions": (embedder.dimensions,)})
    parameters.finish()
    try:
        vectors = await embedder.embed(texts)
        tokens = sum([await embedder.count_tokens(text) for text in texts])
    except UsageError as error:
        code = "context_length_exceeded" if isinstance(error, TextTooLongError) else "invalid_value"
        raise ApiError(str(error).replace("texts[", "input[", 1), code, "input") from None
    except GenerationError as error:
        raise failed(str(error)) from None
    encoded = map(_base64 if encoding == "base64" else list, vectors)
    return {
        "object": "list",
        "model": embedder.name,
        "data": [
            {"object": "embedding", "index": index, "embedding": vector}
            for index, vector in enumerate(encoded)
        ],
        "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
    }


def _base64(vector: Sequence[float]) -> str:
    return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
