"""Splits a message into the sentences that its speaker wrote, without what they pasted or quoted."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise

from treering.embeddings.terms import CJK, terms

# Not CommonMark (`text.markdown`): people open a fence in mid-line, and close one straight after the code. CommonMark
# would then take the paste for their words, and their words for code.
_FENCED = re.compile(r'^[ \t]*(```|~~~|""").*?(?:\1|\Z)|```.*?```', re.DOTALL | re.MULTILINE)
_TAGGED = re.compile(r"^<([a-z][\w-]{1,30})(?: [^<>\n]{0,200})?>.*?(?:</\1>|\Z)", re.DOTALL | re.MULTILINE)
_PASTE = "\0"
_MARKUP_LINE = re.compile(r"\s*[>|#]")
_OUTPUT_LINE = re.compile(
    r"\s*(?:[{}$❯➜⏺⎿│+]|//|/\*|@@|\[(?:\d|[A-Z]{4})|\"[\w-]+\":|at \S+ \(|File \"|Traceback|\d{4}-\d\d-\d\d[T ]\d"
    r"|\w{3} +\d+ \d\d:|(?:[\w.]{0,60}(?:Error|Exception|Warning)|error|warning|hint|fatal|npm \w+)[:!]"
    r"|(?:ERROR|WARN|WARNING|INFO|DEBUG|FAILED|FAIL)\b|[\w./-]{1,200}:\d+[: ])"
)
_INTRODUCES_PASTE = re.compile(
    r"\b(?:here(?:'s| is| are)|this is|below is|look at|read|review|proofread|summari[sz]e|translate|explain|rewrite"
    r"|pasted?|copied|got|found|from the)\b[^:\n]{0,60}\b(?:readme|docs?|documentation|page|article|post|e-?mail"
    r"|message"
    r"|logs?|output|console|error|issue|ticket|comment|text|file|guide|prompt|snippet|paragraph|thread|md|following)\b"
    r"[^:\n]{0,60}:(?=\s)|\b(?:says?|said|wrote|writes|reads|prints|(?:translate|summari[sz]e"
    r"|proofread) [^:\n]{0,40}):(?=\s)"
    r"|^(?:\w+ ){0,3}(?:translate|summari[sz]e|proofread|reply to) (?:this|these|the following)\b[^:\n]{0,40}(?=\n)"
    r"|(?:翻译|总结|润色|日志|报错|输出|文档|文章|邮件|原文|网页|README|写着|写道|[他她]们?说"
    r"|同事说)[^：:\n，。]{0,15}[:：]",
    re.IGNORECASE,
)
_BULLET = re.compile(r"^\s*(?:[-*•]\s+|\d{1,2}[.)]\s+|\d{1,2}、)")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)(?<!etc\.)(?<!vs\.)\s+|(?<=[。！？])(?![”」])")
_QUOTED = re.compile(
    r"`[^`\n]{1,300}`|\"[^\"\n]{1,400}\"|“[^”\n]{1,400}”|「[^」\n]{1,400}」|(?<!\w)'[^'\n]{1,300}'(?!\w)"
)
_CJK_CHAR = re.compile(f"[{CJK}]")
_MAX_SENTENCE_CHARS = 600
_SMALL_TALK = re.compile(
    r"'(?:re|s|m|ll)\b"
    r"|\b(?:ok(?:ay)?|k|yes|yeah|yep|no|nope|sure|thanks?|thx|you|your|welcome|hi|hey|hello|yo|there|bye|wow|cool"
    r"|nice|great|good|perfect|awesome|morning|night|please|go|on|ahead|continue|proceed|done|it|that|works"
    r"|looks?|sounds|lgtm|lol|haha|hmm+|alright|got|so|very|much|a|lot|all|for|now|today|to|me|i|glad|happy|help"
    r"|helped|problem|how|are|can|what|would|like|do|let|know|if|need|anything|else|see|tomorrow|later|well|work|job"
    r"|will|noted|understood|the|is|with|any|time|anytime|have|day|and|doing)\b"
    r"|好的?|嗯|哦|哈|谢谢|多谢|感谢|辛苦了?|不客气|不用谢|你好|您好|早上好|再见|明天见|继续|可以|收到|明白|没问题|不错"
    r"|太棒|很|行|对|是的|有什么|需要|随时|[帮找叫告诉]|[你您我的了吧吗啊呀啦]|[\W_]",
    re.IGNORECASE,
)


def is_small_talk(text: str) -> bool:
    """Tells whether a text is nothing but greetings, thanks and acknowledgements."""
    return len(text) < 300 and not _SMALL_TALK.sub("", text.replace("’", "'"))


def paragraphs(text: str, *, may_paste: bool = False) -> list[list[str]]:
    """Returns the sentences of each line of prose, and an empty list where something was pasted or quoted.

    With `may_paste`, so is what follows "here is the page:", and prose that runs on from a program's output.
    """
    text = _TAGGED.sub(_PASTE, _FENCED.sub(_PASTE, text))
    text = "\n".join(_unwrap(list(_mask_output(text.split("\n"), may_paste=may_paste))))
    for introduction in _INTRODUCES_PASTE.finditer(text) if may_paste else ():
        # A paste that is fenced or quoted shows where it ends. Any other may run to the end of the message.
        if not text[introduction.end() :].lstrip().startswith((_PASTE, '"', "“", "「")):
            text = f"{text[: introduction.end()]}\n{_PASTE}"
            break
    found: list[list[str]] = []
    for line in text.split("\n"):
        if sentences := _split_line(_BULLET.sub("", line).replace("**", "").replace(_PASTE, "")):
            found.append(sentences)
        if _PASTE in line and found[-1:] != [[]]:
            found.append([])
    return found


def sentences_of(text: str, *, may_paste: bool = False) -> list[str]:
    """Returns the sentences of `paragraphs` as one list."""
    return [sentence for line in paragraphs(text, may_paste=may_paste) for sentence in line]


def has_paste(prompt: str) -> bool:
    """Tells whether something was pasted into a prompt with no fence or tag to show where it ends."""
    return [] in paragraphs(_TAGGED.sub("", _FENCED.sub("", prompt)), may_paste=True)


def without_quotations(sentence: str) -> str:
    """Replaces each quotation and each piece of inline code with "X"."""
    return _QUOTED.sub("X", sentence).replace("’", "'")


def word_count(text: str) -> float:
    """Counts a text's words. A Chinese character counts as 0.6 of one."""
    return len(re.findall(r"[^\W_]+", _CJK_CHAR.sub(" ", text))) + len(_CJK_CHAR.findall(text)) * 0.6


def shares_terms(one: str, other: str) -> bool:
    """Tells whether `other` has at least half of the search terms of `one`."""
    words = set(terms(one))
    return 2 * len(words.intersection(terms(other))) >= len(words)


def join_sentences(*sentences: str) -> str:
    """Joins the sentences that are not empty, with a full stop between them where one is missing."""
    *first, last = [sentence for sentence in sentences if sentence] or [""]
    stopped = (f"{s}." if s[-1].isalnum() or s[-1] in "`)" else s for s in first)
    return "".join(s if s.endswith(("。", "！", "？")) else f"{s} " for s in stopped) + last


def _mask_output(lines: list[str], *, may_paste: bool) -> Iterator[str]:
    """Replaces the lines that a program wrote. Once the user has spoken, such output runs to the next blank line."""
    spoken = in_output = False
    for line in lines:
        in_output = bool(line.strip()) and (in_output or (may_paste and spoken and bool(_OUTPUT_LINE.match(line))))
        masked = in_output or _OUTPUT_LINE.match(line) or _MARKUP_LINE.match(line)
        spoken = spoken or (not masked and bool(line.strip(f" {_PASTE}")))
        yield _PASTE if masked else line


def _unwrap(lines: list[str]) -> list[str]:
    """Undoes the wrapping of long lines."""
    whole: list[str] = []
    for before, line in zip(["", *lines], lines, strict=False):
        if 60 < len(before) < 125 and (before[-1].isalpha() or before[-1] == ",") and line[:1].islower():
            whole[-1] += f" {line}"
        else:
            whole.append(line)
    return whole


def _split_line(line: str) -> list[str]:
    masked = _QUOTED.sub(lambda quote: "x" * len(quote[0]), line)
    cuts = [0, *(end.end() for end in _SENTENCE_END.finditer(masked)), len(line)]
    found = (line[start:end].strip() for start, end in pairwise(cuts))
    return [sentence for sentence in found if 0 < len(sentence) <= _MAX_SENTENCE_CHARS]
