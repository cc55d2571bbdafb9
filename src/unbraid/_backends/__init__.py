"""Backends: a prompt goes in, and raw text comes out."""
