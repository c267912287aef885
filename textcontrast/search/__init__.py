"""Nearest neighbours, BM25 and the stored index."""
