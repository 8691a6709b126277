"""`treering run`: the loop that hands ready events to executors. It is a client of the service."""
