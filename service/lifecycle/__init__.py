"""How memories age: confidence, stages, the archive, and the garden that shows them."""
