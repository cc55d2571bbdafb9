"""Decoding: what a reply may be, and the requests that get it written. It does no I/O."""
