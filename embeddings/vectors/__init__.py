"""Where vectors are kept: a mapped file with a LanceDB index, or pgvector."""
