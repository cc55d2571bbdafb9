"""Search in documents, by meaning and by exact words."""
