"""The messages that get an answer in words from a model that was told to write only calls.

They are added to the prompt for one reply, and never join the history. A new system message takes
the model out of its role. A small model then heeds little of what stands before that message, so
the user's message is repeated after it, and so are the results of any calls.
"""

from unbraid._events import Message, ToolCall
from unbraid._templates.history import CheckedMessage
from unbraid._templates.pairing import paired

# What is repeated has to be read again, so longer texts are not repeated.
_MAX_MESSAGE_CHARS = 600
_MAX_RESULTS_CHARS = 1500
_WITH_RESULTS = """{request}

You have just done this, with this result:
{results}

Tell me the answer in one or two sentences."""
"""Without the limit on its length, a small model wanders off and never uses the result."""


def after_declining(messages: list[CheckedMessage]) -> tuple[Message, ...]:
    """For a model that has declined to call a tool for the last message."""
    last = messages[-1]
    if last.role == "user" and _is_short(last):
        return _new_role(messages), {"role": "user", "content": last.content}
    return (_new_role(messages),)


def after_results(messages: list[CheckedMessage]) -> tuple[Message, ...]:
    """For a model that has got results. With none, the results' own message asks for words."""
    starts = [index for index, message in enumerate(messages) if message.role == "user"]
    if not starts:
        return ()
    request, *turn = paired(messages[starts[-1] :], None, short_ids=False)
    calls = [call for message in turn for call in message.calls]
    results = [message for message in turn if message.role == "tool"]
    if len(calls) != len(results) or any(message.role == "unpaired" for message in turn):
        return ()
    lines = "\n".join(map(_line, calls, results))
    if len(lines) > _MAX_RESULTS_CHARS or not _is_short(request):
        return ()
    text = _WITH_RESULTS.format(request=request.content, results=lines)
    return _new_role(messages), {"role": "user", "content": text}


def _new_role(messages: list[CheckedMessage]) -> Message:
    first = messages[0]
    is_repeated = first.role == "system" and _is_short(first)
    role = first.content if is_repeated else "You are a helpful assistant."
    return {"role": "system", "content": f"{role} Answer in plain words."}


def _is_short(message: CheckedMessage) -> bool:
    return len(message.content) <= _MAX_MESSAGE_CHARS and not message.images


def _line(call: ToolCall, result: CheckedMessage) -> str:
    """A call and its result in words, since the model would copy anything that looks like code."""
    arguments = ", ".join(f"{key}: {value}" for key, value in call.args.items())
    return f"{call.name.replace('_', ' ')} ({arguments}): {result.content}"
