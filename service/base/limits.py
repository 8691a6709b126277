"""The stated limits. Each lies well above real use; input past one is refused before any work is done."""

BODY_BYTES = 64 * 2**20
# One line of an export or of a sync's upload, which have no limit as a whole. It may hold all that a request stored.
LINE_BYTES = 8 * BODY_BYTES
# A large import or sync commits about so many records at a time, since others wait during a commit.
PIECE_RECORDS = 200
TEXT_CHARS = 200_000
TITLE_CHARS = 2_000
NAME_CHARS = 500
QUERY_CHARS = 200_000
LIST_ITEMS = 1_000
BATCH_MEMORIES = 5_000
HISTORY_COMMITS = 200_000
HISTORY_FILES = 500_000
PAGE_ITEMS = 1_000
BUDGET_TOKENS = 200_000
DEFAULT_BUDGET = 2_000
# Parts within parts. Each event's reply names all that lie above it.
EVENT_DEPTH = 200
OBJECT_FIELDS = 100
JSON_DEPTH = 128
JSON_VALUES = 2_000_000
URL_BYTES = 2**16 - 1  # the HTTP parser's own
HEAD_BYTES = 4 * 2**20
# Requests a second. The owner's is more than one process can answer, and stops nothing that works.
TOKEN_RATE = 500
OWNER_RATE = 20_000
BURST_SECONDS = 5
DRAIN_SECONDS = 10
# How many of the records that lost a secret, and for how long, are recognised when they are sent again.
RETRY_RECORDS, RETRY_SECONDS = 5_000, 600

# Of each person's activity log: the prompts of a session, the characters of a prompt, and the size in all.
LOGGED_PROMPTS, LOGGED_PROMPT_CHARS, LOG_BYTES = 200, 300, 5 * 2**20
MARKS = 2_000

# What a call to the LLM is sized for. Ollama's default context is 4,096 tokens, and it cuts a longer prompt silently.
LLM_CONTEXT_TOKENS, LOCAL_LLM_CONTEXT_TOKENS, LEAST_LLM_CONTEXT_TOKENS = 16_000, 4_000, 2_000
LLM_DAILY_CALLS = 50
