"""Finds prose that the user pasted without a fence, such as an e-mail or a chat, by its form or by what they ask.

It looks like their own words, so an order in it would otherwise become their rule.
"""

from __future__ import annotations

import re

_FLAGS = re.IGNORECASE | re.ASCII
# How a message between other people begins.
_MESSAGE = re.compile(
    r"^ *(?:(?:hi|hello|hey|dear) (?!claude|codex|gemini|there|again)\w+(?: \w+)?[,!] *\n"
    r"|(?:hi|hello|dear) (?:team|all)\b"
    r"|(?:from|subject|发件人|主题)[:：][^\n]*\n(?:to|cc|date|sent|subject|from|收件人|日期|主题)[:：]"
    r"|[^\W\d][\w .]{0,30}[\[(]?\b\d\d?:\d\d(?: ?[ap]m)?[\])]?:? *\n|\[\d\d?:\d\d(?: ?[ap]m)?\] ?\S+:"
    r"|(?:各位|大家|尊敬的|亲爱的)[^\n]{0,8}[:：，]\s*\n)"
    r"|\b(?:slack|e-?mail|message|dm|note|text|reply) from (?!me\b)[\w ]{1,30}:",
    _FLAGS | re.MULTILINE,
)
_TEXT = r"(?:e?-?mail|letter|memo|message|text|thread|chat|article|notice|passage|paragraph|log|output|error)"
_REWORD = (
    r"\b(?:summari[sz]e|sum up|translate|proofread|paraphrase|rephrase|reword|tl;?dr|draft a reply|reply to"
    r"|(?:turn|convert) (?:this|these) into)\b|翻译|总结|润色|概括|校对|(?:帮我|怎么)回复?"
)
_SENT = r"\b(?:sent|forwarded) (?:me|us) th(?:is|e following)\b|\bgot this from\b|发来的|发给我的|转发|收到的?这"
_POINTER = r"\b(?:below|following)\b|下面|以下|如下"
_THIS_TEXT = (
    rf"\b(?:this|these|following)(?: \w+)? {_TEXT}s?\b|\b{_TEXT} below\b"
    r"|这[封段篇条份个]?(?:邮件|消息|通知|文章|话|日志|报错)"
)
# A line that asks for something to be done with the lines after it.
_ASKS_BELOW = re.compile(
    rf"^\W*(?:(?:please|pls|(?:can|could) you) )*(?:{_REWORD})"
    r"(?: (?:this|these|it|please|for me|(?:in)?to(?: an?)? \w+|\w+\.))*\W*$"
    rf"|(?:{_REWORD}).*(?:{_POINTER})|(?:{_POINTER}).*(?:{_REWORD})|(?:{_REWORD})一下\W*$|{_SENT}|{_THIS_TEXT}"
    r"|\b(?:turn|convert) (?:this|these) into\b|^(?:为什么|为啥)[^，。]*$",
    _FLAGS,
)
# On one line, only a request to reword a text shows that the rest is that text.
_ASKS_INLINE = re.compile(
    rf"(?:{_REWORD})[^.。!?？]{{0,20}}(?:{_POINTER}|{_THIS_TEXT})[^.。!?？]{{0,30}}[.。?？] *", _FLAGS
)
_ASKS_ABOVE = re.compile(
    rf"^\^|(?:{_REWORD}).{{0,20}}\b(?:this|that|above)\b|(?:what|how) (?:should|do) i (?:answer|reply|respond)"
    rf"|怎么回复?\W*$|(?:上面|以上).*(?:{_REWORD})",
    _FLAGS,
)
_ADOPTS = re.compile(
    r"\b(?:remember|rules?|follow|conventions?|guidelines?|keep in mind|from now on|always|never)\b"
    r"|记住|规则|规范|约定|遵守|以后|一律",
    _FLAGS,
)
_ASKING_CHARS = 160


def split(prompt: str) -> tuple[str, str]:
    """Returns the user's own words, and the paste. One that follows their words may run to the end, and so does."""
    lines = prompt.strip().split("\n")
    first, last = lines[0], lines[-1]
    rest = "\n".join(lines[1:]).strip()
    if rest.startswith(("```", "~~~")):  # a fence shows where the paste ends
        return prompt, ""
    if rest and _asks(_ASKS_BELOW, first):
        return first, rest
    if (asked := _ASKS_INLINE.search(first[:_ASKING_CHARS])) and not _ADOPTS.search(first[: asked.end()]):
        return first[: asked.end()], f"{first[asked.end() :]}\n{rest}"
    if message := _MESSAGE.search(prompt):
        return prompt[: message.start()], prompt[message.start() :]
    if rest and _asks(_ASKS_ABOVE, last):
        return last, "\n".join(lines[:-1])
    return prompt, ""


def without_paste(prompt: str) -> str:
    """Returns the user's own words."""
    return split(prompt)[0]


def _asks(pattern: re.Pattern[str], line: str) -> bool:
    return len(line) <= _ASKING_CHARS and bool(pattern.search(line)) and not _ADOPTS.search(line)
