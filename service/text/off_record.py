"""Recognises a user's request that a prompt is not recorded, in English and Chinese.

Only a request counts, so each phrase must begin a clause: "I don't remember this" and "add an off-the-record mode" do
not. What stands in code or in quotation marks is being talked about. Hooks import this module, so it stays light.
"""

from __future__ import annotations

import re
from typing import Literal

Request = Literal["this turn", "the last turn", "from now on", "no longer"]

# Few prompts have such words, and the others are spared the compiling of the long patterns.
_ENGLISH_HINT = (
    r"(?:off|on|for|of)[- ](?:the[- ])?record|remember|memor|recording|between (?:you|us|our)|confiden|forget"
    r"|(?:n'?t|not|never|no need)\b.{0,40}\b(?:record|save|stor|log\b|captur|retain|note|persist|write|treering)"
    r"|to yourself|\botr\b|out of .{0,30}(?:notes|treering)"
)
_CHINESE_HINT = r"[记存密]|私下|没说|外传|知道就"
_QUOTED = r"(?s)```.*?```|`[^`\n]*`|\"[^\"\n]*\"|“[^”\n]{0,300}”|「[^」\n]{0,300}」"
_QUOTED += r"|(?<!\w)'(?:[^'\n]|'(?=\w)){0,300}'(?!\w)"

_START = r"(?:^|[.!?,;:(\[*_#—–…，。！？；：（【、]|\s-+\s)\s?"
_END = r"(?= ?(?:$|[.!?,;:)\]*_—–…，。！？；：）】]|-+ ))"
_LEAD = (
    r"(?:(?:please|pls|plz|and|but|so|also|just|ok|okay|oh|hey|btw|fyi|now|strictly|totally|completely|kindly|though"
    r"|(?:can|could|would|will) (?:you|we)|make sure (?:you|to)|let'?s|you (?:can|should|must)|i'd rather you) ){0,5}"
)
_TAIL = (
    r"(?: (?:please|pls|though|anywhere|at all|ok|okay|thanks|either|for (?:later|now|next time|the future)"
    rf"|afterwards?|later|down))*(?:{_END}|(?= (?:but|because|since|i|it's|my)\b))"
)
_DONT = (
    r"(?:don'?t|do not|never|not|didn't|no need to|(?:you|there's) (?:no|don'?t|do not) (?:need|have) to"
    r"|you (?:shouldn'?t|mustn'?t|needn'?t)|i (?:don'?t|do not) want (?:you|treering) to)(?: ever)?"
)
_TALK = r"(?:message|prompt|turn|question|conversation|chat|exchange|discussion|bit|part|one|info|information)"
_SAID = (
    rf"(?:(?:any|all) of (?:this|that|the following)|(?:this|that|my|the(?= last))(?: next| last| whole)? {_TALK}"
    r"|the following|(?:what|anything) (?:follows|(?:i|i'm|i am|we)(?: just| about to| going to)? (?:sa|t[eo]l)\w+"
    r"(?: you)?(?: here| next| now)?)|(?:anything (?:from|in) )?this(?: session)?)"
)
_IT = rf"(?:{_SAID}|that|it)"
_STORE = r"(?:record|save|store|log|capture|retain|note|persist)"
_STORED = r"(?:remembered|memori[sz]ed|recorded|saved|stored|captured)"
_MEMORY = r"(?:(?:your|long[- ]term|project|the project's) (?:long[- ]term )?(?:memory|memories|notes)|treering)"
_OFF = r"off[- ](?:the[- ])?record"
_FEATURE = r"(?:mode|feature|flag|option|setting|support|handling|detect\w*|check|turns?|messages?|prompts?|phrases?)"
_ENGLISH = (
    rf"{_OFF}(?![\w-])(?! (?:{_FEATURE}|should|must|means|is|isn't|doesn't|does not|works)\b)",
    rf"(?:from (?:now|here) on )?"
    rf"(?:(?:{_IT}|everything(?: \w+){{0,4}}|the rest(?: \w+){{0,4}}|we|i)(?:'s|'re|'m| is| are| was| stays| remains"
    rf"| (?:should|must|will|has to|needs to) (?:be|stay))(?: \w+ly| all| just| going)?|(?:go|going|speak|speaking|talk"
    rf"|stay)|(?:keep|treat|consider|take) {_IT}(?: \w+ly| as)?|(?:a )?(?:quick |one )?(?:question|note|aside|thing)"
    rf"|(?:i'm|i am|i'll|let me) (?:say|tell|ask)\w*(?: you)?(?: this| something)?|from (?:now|here) on) {_OFF}\b",
    rf"{_DONT} (?:{_STORE} or )?(?:remember|memori[sz]e)(?: or {_STORE})? {_IT}{_TAIL}",
    rf"{_DONT} (?:{_STORE} or )?(?:{_STORE}|write) (?:{_SAID}(?<!that one)(?<!that part)){_TAIL}",
    rf"{_DONT} (?:{_STORE}|keep|put|add|write|commit) {_IT} (?:(?:in|into|to) {_MEMORY}|(?:in)?to memory)\b",
    rf"{_DONT} (?:save|store|put) this in memory{_TAIL}",
    rf"{_DONT} (?:make|take|keep) (?:a |any )?(?:notes?|record|memory) (?:of|on|about) {_IT}{_TAIL}",
    rf"(?:i (?:don'?t|do not) want {_SAID}(?: to be)?|{_SAID} (?:(?:should|must) ?(?:not|n't|never)|is not to) be)"
    rf" {_STORED}(?: (?:in|to) (?:{_MEMORY}|memory))?{_TAIL}",
    rf"(?:keep|leave) {_IT} (?:out of (?:{_MEMORY}|memory|the record)|confidential|to yourself|between us){_TAIL}",
    rf"(?:(?:keep {_IT}|{_IT}(?:'s| is| stays))(?: just| strictly)? )?between (?:you and (?:me|i)|us|ourselves){_TAIL}",
    rf"(?:{_IT}(?:'s| is) )?not for (?:the record|{_MEMORY}|memory){_TAIL}",
    rf"(?:{_SAID} is (?:strictly )?confidential|confidential(?:ly)?|in (?:strict )?confidence|otr)(?= ?[,:.—–])",
    rf"forget (?:(?:that )?i (?:ever )?(?:said|asked|mentioned|told you) {_IT}{_TAIL}|{_IT} (?:after|once|when you))",
)

_ZH_LEAD = r"(?:请|麻烦|你|千万|但是?|不过|另外|还有|也|就|先|注意|记得|可){0,5}"
_ZH_DONT = r"(?:不要|别|不用|不必|无需|不需要|勿|不许|不准|不能|不)"
_ZH_SAID = (
    r"(?:(?:我?(?:以下|下面|接下来|刚才|上面|后面)(?:我?要?说)?的?|我说的|这些?|此|本)"
    r"(?:[一几]?[条句段件次轮个点]|部分)?(?:话|内容|消息|信息|对话|会话|聊天|事情?|事儿|问题)?)"
)
_ZH_KEEP = r"(?:记住|记录|记下|记忆|记|保存|存)(?:下来|起来|在案)?"
_ZH_MEMORY = r"(?:[记写存放加]|记录|保存)(?:[进入到在]|入到|进到)(?:你的|长期|项目)*(?:记忆|treering)[里中库]?"
_ZH_END = rf"[了啊哈哦吧呀]?(?:{_END}|(?= ))"
_CHINESE = (
    rf"{_ZH_SAID}{_ZH_LEAD}都?{_ZH_DONT}(?:被|做|作)?{_ZH_KEEP}{_ZH_END}",
    rf"{_ZH_DONT}(?:{_ZH_KEEP}{_ZH_SAID}|把{_ZH_SAID}{_ZH_KEEP}|记住?|记录?下来|记录在案|留记录){_ZH_END}",
    rf"(?:{_ZH_SAID}{_ZH_LEAD})?{_ZH_DONT}(?:把(?:{_ZH_SAID}|它))?{_ZH_MEMORY}",
    r"^请?(?:不要|别|勿)记录[：:，,]",
    rf"从现在(?:开始|起)都?{_ZH_DONT}再?(?:记录|记住|记){_ZH_END}",
    r"(?:我|咱们?|我们)?私下里?(?:[跟和对]你)?(?:说|讲|聊|问|告诉你)",
    rf"(?:{_ZH_SAID}{_ZH_LEAD}(?:[要得]|[替帮]我)?保密|[替帮]我保密|{_ZH_SAID}?{_ZH_DONT}外传|当我没说过?"
    rf"|{_ZH_SAID}?你知道就[好行]){_ZH_END}",
)
_TRADITIONAL = str.maketrans(
    "記錄別這請說話條對內憶來進寫個後麼們講傳沒當從現開復會", "记录别这请说话条对内忆来进写个后么们讲传没当从现开复会"
)

_LASTS = (
    rf"from (?:now|here) on|until i\b|rest of (?:this|the|our) |(?:this|whole) (?:session|conversation|chat)\b"
    rf"|go(?:ing)? {_OFF}(?! for (?:a|one) )|从现在|接下来的(?:对话|内容)|(?:本次|这次|整个)(?:对话|会话|聊天)"
)
_LOOKS_BACK = r"\bi just\b|\blast\b|刚才|上面"
# In a prompt that holds nothing but the request.
_MAY_LOOK_BACK = r"\b(?:that|it|was|said)\b|没说"
# For each language: the hint, what asks to stay off the record, and what ends that.
_LANGUAGES = (
    (
        _ENGLISH_HINT,
        rf"(?m){_START}{_LEAD}(?:{'|'.join(_ENGLISH)})",
        rf"(?m){_START}{_LEAD}(?:(?:we're |we are |go |going )?back on (?:the )?record|on the record again"
        rf"|(?:resume|start) (?:recording|remembering)(?: again)?{_TAIL})",
    ),
    (
        _CHINESE_HINT,
        rf"(?m){_START}{_ZH_LEAD}(?:{'|'.join(_CHINESE)})",
        rf"(?m){_START}(?:现在)?(?:可以(?:继续|重新)?|恢复|继续)记录?{_ZH_END}",
    ),
)


def request_in(prompt: str) -> Request | None:
    """Tells what a prompt asks to keep off the record: this turn, the last too, all from now on, or no longer any."""
    text = re.sub(r"[^\S\n]+", " ", prompt.lower().replace("’", "'"))
    text = text if text.isascii() else text.translate(_TRADITIONAL)
    if not (languages := [patterns for hint, *patterns in _LANGUAGES if re.search(hint, text)]):
        return None
    text = re.sub(_QUOTED, "␣", text)
    for asks, _ in languages:
        if asked := re.search(asks, text):
            sentence = re.split(r"[.!?。！？\n]", text[: asked.start() + 1])[-1] + asked[0]
            sentence += re.split(r"[.!?:。！？：\n]", text[asked.end() :], maxsplit=1)[0]
            if re.search(_LASTS, sentence):
                return "from now on"
            is_alone = len(re.findall(r"[a-z0-9']+|[\u3400-\u9fff]{1,2}", text.replace(asked[0], " "))) <= 2
            looks_back = re.search(_LOOKS_BACK, asked[0]) or (is_alone and re.search(_MAY_LOOK_BACK, asked[0]))
            return "the last turn" if looks_back else "this turn"
    return "no longer" if any(re.search(ends, text) for _, ends in languages) else None
