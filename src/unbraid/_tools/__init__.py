"""Tools: a function's schema, the check on its arguments, and its result."""
