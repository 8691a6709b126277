"""Encoders, the LanceDB index, keyword search and diversity reranking."""
