"""Errors in OpenAI's shape."""

from typing import Any

from unbraid._events import Error

Json = dict[str, Any]


class ApiError(Exception):
    """Ends a request with an HTTP status, or a stream with an error event."""

    def __init__(
        self, message: str, code: str, param: str | None = None, status: int = 400
    ) -> None:
        super().__init__(message)
        self.status = status
        kind = "invalid_request_error" if status < 500 else "server_error"
        self.body: Json = {
            "error": {"message": message, "type": kind, "param": param, "code": code}
        }


def from_event(error: Error, prompt_param: str) -> ApiError:
    """The error for an engine's `error` event."""
    if error.prompt_tokens is not None:
        return ApiError(error.message, "context_length_exceeded", prompt_param)
    if error.message.startswith("Image "):  # Its file is decoded only when the model is to read it.
        return ApiError(error.message, "invalid_image", prompt_param)
    return failed(error.message)


def failed(message: str, code: str = "generation_failed") -> ApiError:
    """The error for a valid request that the model could not answer."""
    return ApiError(message, code, status=500)


def invalid(param: str, wanted: str, value: object) -> ApiError:
    """The error for a value that is wrong."""
    return ApiError(f"{param} must be {wanted}; got {value!r:.80}.", "invalid_value", param)


def unsupported(param: str, advice: str = "Leave it out.") -> ApiError:
    """The error for what OpenAI offers and unbraid does not."""
    return ApiError(f"unbraid does not support {param}. {advice}", "unsupported_parameter", param)
