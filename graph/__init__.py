"""The model, the journal, the Kùzu store, rules and walks."""
