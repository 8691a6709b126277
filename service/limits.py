"""The stated limits. Each lies well above real use; input past one is refused before any work is done."""

BODY_BYTES = 64 * 2**20
TEXT_CHARS = 200_000
TITLE_CHARS = 2_000
NAME_CHARS = 500
QUERY_CHARS = 200_000
LIST_ITEMS = 1_000
BATCH_MEMORIES = 5_000
PAGE_ITEMS = 1_000
BUDGET_TOKENS = 200_000
DEFAULT_BUDGET = 2_000
# Requests a second.
TOKEN_RATE = 500
