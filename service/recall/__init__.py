"""Search, and the budgeted context pack."""
