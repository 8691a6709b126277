"""Token counts, by OpenAI's o200k table, which ships inside the `toktok` wheel."""

from __future__ import annotations

import toktok

ENCODING = "o200k_base"


def count_tokens(text: str) -> int:
    return int(toktok.batch_count([text], ENCODING, 1)[0])
