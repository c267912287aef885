"""Checkpoint folders, tokenizing, the networks that run them, and `Encoder`."""

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
