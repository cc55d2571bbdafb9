"""Keeps a model's reasoning within its budget of tokens, by writing the closing marker for it."""

from unbraid._decoding.attempt import Attempt

_MAX_CLOSINGS = 3
"""How many times reasoning is closed for a model that keeps opening it again."""


class ReasoningBudget:
    """Counts the tokens of reasoning in one attempt."""

    def __init__(self, attempt: Attempt, context: int) -> None:
        demands = attempt.demands
        self.limit = demands.thinking_budget
        """The most tokens that reasoning may take, or None if there is no limit."""
        if demands.is_forced and self.limit is None:  # The call or the answer needs room too.
            self.limit = int(demands.sampling.get("max_tokens", context)) // 2
        self.is_closing = False
        """The closing marker is written, but the parser has not yet taken it to end the block."""
        self._attempt = attempt
        self._tokens = 0
        self._closings = 0

    def count(self, token: str) -> None:
        """Count the token that is about to be written, if it is part of the reasoning."""
        if token and self._attempt.parser.open_block:
            self._tokens += 1

    def enforce(self) -> bool:
        """Close the reasoning if it has used up its budget. Returns whether it did so."""
        if not self._attempt.parser.open_block:
            self.is_closing = False
            return False
        is_used_up = self.limit is not None and self._tokens >= self.limit
        if not is_used_up or self.is_closing or self._closings >= _MAX_CLOSINGS:
            return False
        self.close()
        return True

    def close(self) -> None:
        """Write the end of the open reasoning block, as the model would have written it."""
        attempt = self._attempt
        block, channels = attempt.parser.open_block, attempt.prompt.format.channels
        assert block is not None
        self._closings += 1
        self.is_closing = True
        if channels:
            attempt.write(block.close_tag + channels.start + channels.role)
        else:
            line_break = "" if attempt.raw.endswith("\n") else "\n"
            gap = "" if attempt.demands.is_forced else "\n\n"
            attempt.write(line_break + block.close_tag + gap)
