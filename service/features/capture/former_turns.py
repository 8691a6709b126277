"""Keeps what releases up to 0.3.0 captured from being stored again.

They took more records for prompts, and missed what the user said mid-turn, so their turns are not all today's.
"""

from __future__ import annotations

from collections.abc import Sequence

from treering.service.features.capture.seen_turns import Fingerprint, SeenTurn
from treering.service.text.transcripts.model import Turn

# Shorter last words, such as "Done.", do not tell one turn from another.
_TELLING_CHARS = 30


def count_formerly_read(every: Sequence[SeenTurn], read: Sequence[Turn]) -> int:
    """Returns how many of the first turns an earlier release has stored, under whatever prompts it saw in them."""
    former = [seen for seen in every if seen.is_former]
    if not former:
        return 0
    prints = [Fingerprint.of(turn) for turn in read]
    since = {(seen.prompt, seen.time) for seen in every if not (seen.is_former or seen.is_stored)}
    # They end where the turns that were stored since then begin.
    end = next((at for at, turn in enumerate(read) if (turn.key, prints[at].time) in since), 0 if since else len(read))
    count, unmatched = 0, {seen.key: seen for seen in former}
    for at, turn in enumerate(read[:end]):
        alike = (seen for seen in unmatched.values() if seen.prompt == turn.key or not turn.prompt)
        if seen := next(filter(prints[at].agrees_with, alike), None):
            count = at + 1
            del unmatched[seen.key]
    # Its last turn may now have another prompt, or be several turns, the last of which ends with the same words.
    signs = set(former[-1].signs) - (prints[count - 1].words if count else set())
    for at, turn in enumerate(read[count:end], count):
        if turn.at and signs & prints[at].words and (count or len("".join(turn.agent_texts)) >= _TELLING_CHARS):
            return at + 1
    return count
