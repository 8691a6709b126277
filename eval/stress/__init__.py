"""`make stress`: faults and load on a scratch service, and what survives them."""
