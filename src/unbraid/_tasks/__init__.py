"""Jobs that small models do well, each a thin user of the engine."""
