"""A request for a chat completion, as the options of `Engine.respond`."""

from functools import partial
from typing import Any

from unbraid._engine.engine import Engine
from unbraid._engine.response import Response
from unbraid._tools.answer import Answer
from unbraid._tools.toolset import tools_by_name
from unbraid.openai._chat_choice import ChatChoice
from unbraid.openai._completion import Completion, Kind
from unbraid.openai._early_answers import is_never_refused
from unbraid.openai._errors import Json, invalid, unsupported
from unbraid.openai._parameters import MAX_TOP_LOGPROBS, Parameters, blaming, sampling_options

_KIND = Kind("chatcmpl-", "chat.completion", "chat.completion.chunk")
_IGNORED = ("user", "safety_identifier", "prompt_cache_key", "metadata")
"""These parameters are for OpenAI's records, and have no bearing on a reply."""
_UNSUPPORTED = {
    "audio": (),
    "logit_bias": ({},),
    "modalities": (["text"],),
    "moderation": (),
    "prediction": (),
    "prompt_cache_options": ({},),
    "prompt_cache_retention": ("in_memory",),
    "service_tier": ("auto", "default"),
    "store": (False,),
    "verbosity": ("medium",),
    "web_search_options": (),
}
"""Each parameter for a feature that unbraid lacks, with the values that are still accepted."""
_THINKING_BUDGETS = {"none": 0, "minimal": 128, "low": 512, "medium": 2048}
_UNLIMITED_EFFORTS = ("high", "xhigh", "max")


def chat_completion(engine: Engine, parameters: Parameters) -> Completion:
    """Check a request, and prepare its response."""
    completion = Completion(_KIND, engine.preset.name, parameters)
    parameters.given(*_IGNORED)
    parameters.refuse_unless(_UNSUPPORTED)
    for name in parameters.given("functions", "function_call"):
        raise unsupported(name, "Use tools and tool_choice, which have replaced it.")
    messages = _messages(parameters)
    options = {
        **_tool_options(parameters),
        **_thinking_options(parameters),
        "schema": _schema(parameters.inside("response_format")),
        "logprobs": _logprobs(parameters),
        "continue_final_message": parameters.take("continue_final_message", bool, default=False),
    }
    if limit := parameters.count("max_completion_tokens", 1, 2**31 - 1):
        options["max_tokens"] = min(limit, parameters.count("max_tokens", 1, 2**31 - 1) or limit)
    choices = sampling_options(parameters)
    parameters.finish()

    def respond(sampling: Json) -> Response:
        with blaming("messages", "tool_choice", "thinking_budget"):
            return engine.respond(messages, **options, **sampling)

    has_logprobs = options["logprobs"] is not None
    if is_json := options["schema"] is not None:
        holds_text = not (completion.is_streamed and is_never_refused(options["schema"]["schema"]))
    else:  # Words that stayed from a refused attempt would not match the logprobs.
        holds_text = has_logprobs and bool(options["tools"])
    new_choice = partial(ChatChoice, holds_text, is_json, has_logprobs)
    completion.add_prompt([(new_choice(), partial(respond, one)) for one in choices])
    return completion


def _messages(parameters: Parameters) -> list[Any]:
    messages = parameters.require("messages", list)
    if not messages:
        raise invalid("messages", "a list of at least one message", messages)
    return [_message(one, f"messages[{index}]") for index, one in enumerate(messages)]


def _message(message: Any, path: str) -> Any:
    """Refuse or convert the fields of an assistant's message that the engine would ignore."""
    if not isinstance(message, dict) or message.get("role") != "assistant":
        return message
    for name in ("audio", "function_call"):
        if message.get(name):
            raise unsupported(f"{path}.{name}")
    content = message.get("content") or message.get("refusal")
    if isinstance(content, list):
        content = [
            {"type": "text", "text": part.get("refusal")}
            if isinstance(part, dict) and part.get("type") == "refusal"
            else part
            for part in content
        ]
    return message | {"content": content}


def _tool_options(parameters: Parameters) -> Json:
    definitions = parameters.take("tools", list, default=[])
    for index, definition in enumerate(definitions):
        if Parameters(definition, f"tools[{index}]").require("type", str) != "function":
            raise unsupported(f"tools[{index}].type", 'Only tools of type "function" can be used.')
    with blaming("tools"):
        tools = tools_by_name(definitions)
    choice = parameters.take("tool_choice", str, dict, default="auto")
    if isinstance(choice, dict) and choice.get("type") == "allowed_tools":
        allowed = Parameters(choice, "tool_choice").inside("allowed_tools")
        choice = allowed.one_of("mode", "auto", "required") or "auto"
        names = [_tool_name(one, list(tools)) for one in allowed.require("tools", list)]
        tools = {name: tool for name, tool in tools.items() if name in names}
    elif isinstance(choice, dict):
        _tool_name(choice, list(tools))
    # As at OpenAI, a named tool is called once, and any other reply may hold several calls.
    parallel = parameters.take("parallel_tool_calls", bool, default=choice in ("auto", "required"))
    return {"tools": list(tools.values()), "tool_choice": choice, "parallel_calls": parallel}


def _tool_name(reference: Any, offered: list[str]) -> str:
    name: str = Parameters(reference, "tool_choice").inside("function").require("name", str)
    if name not in offered:
        raise invalid("tool_choice", f"one of the tools ({', '.join(offered) or 'none'})", name)
    return name


def _thinking_options(parameters: Parameters) -> Json:
    effort = parameters.one_of("reasoning_effort", *_THINKING_BUDGETS, *_UNLIMITED_EFFORTS)
    thinks = None if effort is None else effort != "none"
    budget = _THINKING_BUDGETS.get(effort or "")
    return {
        "enable_thinking": parameters.take("enable_thinking", bool, default=thinks),
        "thinking_budget": parameters.take("thinking_budget", default=budget),
    }


def _schema(response_format: Parameters) -> Json | None:
    kind = response_format.one_of("type", "text", "json_object", "json_schema")
    schema: Json = {"type": "object"}
    if kind == "json_schema":
        wrapper = response_format.require("json_schema", dict)
        fields = Parameters(wrapper, "response_format.json_schema")
        fields.given("name", "strict")  # Every answer is held to its schema.
        schema = fields.given("description") | fields.take("schema", dict, default=schema)
        fields.finish()
    response_format.finish()
    if kind in (None, "text"):
        return None
    wrapped = {"schema": schema}
    with blaming("response_format"):
        Answer(wrapped)
    return wrapped


def _logprobs(parameters: Parameters) -> int | None:
    top = parameters.count("top_logprobs", 0, MAX_TOP_LOGPROBS)
    if parameters.take("logprobs", bool):
        return top or 0
    if top:
        raise invalid("logprobs", "true, since top_logprobs is given", False)
    return None
