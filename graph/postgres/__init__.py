"""A store in PostgreSQL, which any number of nodes share. It needs the `postgres` extra."""
