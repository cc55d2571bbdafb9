"""Generates WebAssembly kernels and links them into wllama. docs/kernels.md has the design."""
