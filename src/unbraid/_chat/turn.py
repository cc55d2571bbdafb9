"""`Turn`: what `Chat.send` returns."""

from unbraid._engine.response import Response


class Turn(Response):
    """A user's message and all that follows it: each reply, and the results of its calls.

    Iterate it for the events, or await it for the `ParseResult` of the last reply.
    """
