"""Recognises a user's request that a prompt is not recorded, in English and Chinese.

A request is a clause that is made only of the words below, in any order. One with any other word is about something
else, as "don't store this in a cookie" is. What stands in code or in quotation marks is being talked about. Hooks
import this module, so it stays light.
"""

from __future__ import annotations

import re
from typing import Literal

Request = Literal["this turn", "the last turn", "from now on", "no longer"]

# A phrase's meanings, and the phrases. The longest phrase that fits is read.
_VOCABULARY = {
    "secret opener": "off the record, off record, don't remember my, do not remember my, 不要记住我的, 私下说,"
    " 私下里说, 私下讲, 私下聊, 私下问, 私下跟你, 私下和你, 私下告诉你",
    "secret": "otr, between you and me, between you and i, between us, between ourselves, confidential,"
    " confidentially, in confidence, in strict confidence, to yourself, not for the record, out of the record,"
    " this out of memory, 保密, 别外传, 不要外传, 你知道就行, 你知道就好",
    "secret opener lasting": "go off the record, going off the record",
    "secret this": "between the two of us, not for your memory, isn't for your memory, 不留记录",
    "secret that": "forget i said, forget that i said, forget i ever said, forget i asked, forget i mentioned,"
    " forget i told you, forget what i said, 当我没说, 当我没说过",
    "private": "private, personal, 私密, 隐私, 私事",
    "not": "don't, dont, do not, never, no need, not to, you not, we not, rather not, rather this wasn't, shouldn't,"
    " should not, mustn't, must not, needn't, i don't want, i do not want, you don't need, you don't have to, skip,"
    " make sure you don't, prefer you don't, prefer that you don't, rather you didn't, out of, not for, 不要, 别,"
    " 不用, 不必, 无需, 不需要, 勿, 不许, 不准, 不",
    "not memory": "no memory, not for storage",
    "remember": "remember, remembered, memorize, memorise, memorized, memorised",
    "remember this": "记住, 记, 记下, 记录下来, 记录在案, 留记录, 留下记录",
    "store": "record, recorded, save, saved, store, stored, capture, captured, retain, retained, note, notes, persist,"
    " down, 记录, 保存, 存",
    "keep": "keep, kept, log, track, 保留",
    "put": "put, add, commit, write, go, end up, 写, 放, 加",
    "memory": "memory, memories, your notes, treering, 记忆",
    "forget": "forget, 忘掉, 忘了",
    "afterwards": "after, afterwards, afterward, once, answering, you answer, 说完, 看完, 回答完",
    "this": "this, following, follows, anything, everything, my message, my prompt, my question, i say, i tell you,"
    " about to say, going to say, 这, 此, 本, 以下, 下面, 接下来, 后面, 我说的",
    "this that": "that, i said",
    "that": "it, was, 它",
    "this last": "i just said, i just told you, last, previous, 刚才, 上面, 刚刚, 上一条",
    "this lasting": "this session, this conversation, this chat, this whole, our conversation, our chat, 本次对话,"
    " 本次会话, 这次对话, 这次会话, 这次聊天, 整个对话, 整个会话, 这段对话, 接下来的对话, 接下来的内容",
    "noun": "message, prompt, turn, question, session, conversation, chat, info, information, 内容, 消息, 信息, 对话,"
    " 会话, 聊天, 问题",
    "lasting": "from now on, from here on, rest of, until i say, until i tell you, until further notice, 从现在开始,"
    " 从现在起",
    "briefly": "second, sec, moment, minute",
    "please": "please, pls, plz, kindly, 请, 麻烦",
    "end": "back on the record, back on record, on the record again, resume recording, resume remembering,"
    " start recording again, start remembering again, can remember again, can record again, 可以记录, 可以记了,"
    " 继续记录, 恢复记录, 重新记录, 可以继续记, 可以继续记录",
    "": "a, the, any, all, of, or, to, in, into, on, for, from, at, as, is, are, am, be, it's, that's, there's, i,"
    " i'm, i'd, i'll, we, we're, you, me, my, our, your, let, let's, can, could, would, will, should, must, want,"
    " rather, prefer, make, sure, take, leave, treat, consider, stay, stays, remains, speak, speaking, talk, say,"
    " saying, tell, telling, ask, asking, something, what, one, next, whole, bit, part, thing, aside, quick, exchange,"
    " discussion, in memory, long term, project, project's, so, also, just, ok, okay, oh, oops, hey, btw, fyi, claude,"
    " codex, gemini, now, here, ever, strictly, totally, completely, though, anywhere, thanks, either, later,"
    " otherwise, 你, 我, 的, 了, 是, 把, 被, 都, 就, 也, 先, 再, 要, 可, 可以, 现在, 千万, 但, 但是, 不过, 另外, 还有,"
    " 注意, 记得要, 替我, 帮我, 个, 些, 一, 几, 条, 句, 段, 件, 次, 轮, 点, 部分, 话, 事, 事情, 儿, 说, 下来, 起来,"
    " 来, 进, 入, 到, 在, 里, 中, 库, 做, 长期, 项目, 啊, 哈, 哦, 吧, 呀,"
    " one's, get, 着, 题外话",
    # These tell or ask, where the same words without them would request.
    "other": "i don't, i dont, i do not, i never, we don't, we do not, we never, you don't, you do not, you never,"
    " don't you, is never, was never, out of memory, off the record mode, off the record turns, off the record is,"
    " off the record should, off the record feature, off the record messages, off the record prompts",
}
_TOKEN = re.compile(r"[a-z0-9']+|[^\s-]")
_MEANINGS = {
    tuple(_TOKEN.findall(phrase)): frozenset(meanings.split())
    for meanings, phrases in _VOCABULARY.items()
    for phrase in phrases.split(",")
}
_LONGEST = max(map(len, _MEANINGS))
_QUOTED = r"(?s)```.*?```|`[^`\n]*`|\"[^\"\n]*\"|“[^”\n]{0,300}”|「[^」\n]{0,300}」"
_QUOTED += r"|(?<!\w)'(?:[^'\n]|'(?=\w)){0,300}'(?!\w)"
_CLAUSE_END = (
    r"([\n.!?,;:()\[\]*#—–…，。！？；：（）【】、]| -+ |\b(?:but|because|since|(?<!you )and)\b"
    r"|(?<=this) (?=my |i |i'm |it's )|(?<=[^\x00-\x7f]) (?=[^\x00-\x7f]))"
)
_READ_CHARS = 20_000  # at each end of a prompt, since a hook must be quick
_TRADITIONAL = str.maketrans(
    "記錄別這請說話條對內憶來進寫個後麼們講傳沒當從現開復會", "记录别这请说话条对内忆来进写个后么们讲传没当从现开复会"
)


def request_in(prompt: str) -> Request | None:
    """Tells what a prompt asks to keep off the record: this turn, the last too, all from now on, or no longer any."""
    text = prompt if len(prompt) <= 2 * _READ_CHARS else f"{prompt[:_READ_CHARS]}\n␣\n{prompt[-_READ_CHARS:]}"
    text = text.lower().replace("’", "'").strip()
    text = re.sub(_QUOTED, "␣", text if text.isascii() else text.translate(_TRADITIONAL))
    parts = re.split(_CLAUSE_END, text)
    clauses, marks = [_meanings(clause) for clause in parts[::2]], [*parts[1::2], ""]
    called_private = any("private" in clause and "other" not in clause for clause in clauses)
    for at, (clause, mark) in enumerate(zip(clauses, marks, strict=True)):
        is_label = mark in (":", "：", ")", "）", "]", "】") or (at == 0 and mark == "，")
        if _is_request(clause, is_label=is_label, called_private=called_private):
            around = {meaning for each in clauses[max(at - 1, 0) : at + 2] if "other" not in each for meaning in each}
            if "lasting" in around and "briefly" not in around:
                return "from now on"
            is_alone = not any("other" in each for each in clauses)
            return "the last turn" if "last" in clause or (is_alone and "that" in clause) else "this turn"
    return "no longer" if any("end" in clause for clause in clauses) else None


def _meanings(clause: str) -> set[str]:
    """Returns the meanings of a clause's phrases, up to the first that is none of ours, which means `other`."""
    words = tuple(_TOKEN.findall(clause[:200]))
    found: set[str] = set()
    while words and "other" not in found:
        size = next((size for size in range(_LONGEST, 0, -1) if words[:size] in _MEANINGS), 1)
        found |= _MEANINGS.get(words[:size], {"other"})
        words = words[size:]
    return found


def _is_request(said: set[str], *, is_label: bool, called_private: bool) -> bool:
    """Words that may be about the code, as "don't save it" may, need a colon, a "please" or "this is private"."""
    if "other" in said:
        return "not" not in said if "opener" in said else {"please", "not", "remember"} <= said
    if "not" not in said:
        forgets = "forget" in said and ("afterwards" in said or (is_label and "this" in said and "that" not in said))
        return "secret" in said or forgets or (is_label and {"private", "this"} <= said)
    has_object, is_marked = bool(said & {"this", "that", "lasting"}), is_label or called_private
    return (has_object or "noun" not in said) and (
        ("memory" in said and (has_object or bool(said & {"store", "put"})))
        or ("remember" in said and (has_object or is_marked))
        or ("store" in said and (bool(said & {"this", "lasting", "please"}) or is_marked))
        or ("keep" in said and has_object and (is_marked or "lasting" in said))
    )
