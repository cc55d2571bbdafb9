"""The engine: messages go in, and events come out."""
