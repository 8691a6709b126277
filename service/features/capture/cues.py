"""Patterns, in English and Chinese, for the grammar of a sentence. What is worth keeping is the classifier's to say."""

from __future__ import annotations

import re


def any_of(*patterns: str) -> re.Pattern[str]:
    """Compiles a case-insensitive pattern that matches any of the given ones."""
    return re.compile("|".join(patterns), re.IGNORECASE)


QUESTION = any_of(
    r"[?？吗呢]\W*$", r"^(?:why|what|how|should (?:we|i)|is (?:it|there)|do(?:n't)? (?:we|you)(?! ever| dare))\b"
)
REQUEST = any_of(r"\b(?:(?:can|could|would) (?:you|we)|please|let's|how about)\b", r"帮|请|能不能|可以")
REASON = any_of(
    r"\b(?:because|since|so that|due to|given that|otherwise|to avoid|as (?:it|we|they|the|that))\b",
    r"因为|由于|原因是|理由是|为了|以免|否则|考虑到|毕竟|这样(?:可以|就|能)",
)
OPENS_A_RULE = any_of(
    r"(?:(?:on|in|for) this \w+,? )?(?:please,? )?"
    r"(?:always|never(?! mind)|from now on|going forward|(?:don['’]?t|do not) ever)\b",
    r"请?(?:以后|今后|从现在[起开]|永远|一律|禁止|严禁)",
)
# Opening words that are dropped from a stored sentence.
FILLER = re.compile(
    r"^(?:(?:no|nope|ok|okay|alright|right|well|yes|yeah|also|and|btw|oh|hmm|ugh|again|actually|great|perfect|good"
    r"|thanks|that'?s (?:wrong|not right|incorrect)"
    r"|i see|wait|one more thing|by the way|不对|错了|不|好的?|嗯|对了|另外|还有|行)(?:[,，!！:：]| [-—]) ?|(?:also"
    r"|and|btw|but|so) )+",
    re.IGNORECASE,
)
# The sentence is about something that it does not name.
UNNAMED = any_of(
    r"^(?:it|its|that|they|these|those|this (?:is|was|should|will|would|does|needs|means|fixes|way|one))\b",
    r"^(?:\S+ ){0,3}(?:do|doing|use|keep|leave|touch|with|change|make|remove) (?:that|this|it|them)\b(?! \w{6})",
    r"\b(?:option|approach|alternative) #?(?:\d|[a-e])\b|\bthe (?:former|latter|(?:first|second|third|other) one)\b",
    r"^(?:它|[这那](?:样|么|个?(?:是|不|就|可以|应该)))",
    r"方案 ?[一二三四\da-e](?![a-z])|第[一二三四][个种](?:方案|吧|[，。]|$)",
)
# The sentence cannot be understood without the one before it.
BACK_REFERENCE = any_of(
    UNNAMED.pattern, r"^(?:because|otherwise|the reason|instead,)|^(?:因为|否则|不然|所以|原因|理由|结果)"
)
# The speaker is not sure of the sentence, or asks for something, or tells what they see or have just done.
UNSETTLED = any_of(
    r"\b(?:i (?:also )?(?:think(?! of)|guess|suspect|wonder|would(?:n't| not) say)|my (?:bet|guess|hunch|theory)"
    r"|i(?:['’]?m| am) (?:considering|wondering|getting an?|seeing|setting up)"
    r"|i(?:['’]?ve| have| just) (?:just |already )?(?:updated|added|pushed|restarted)"
    r"|(?:can|could) (?:you|we)|(?:issue|problem|cause) (?:must|might|may|could) be|(?:not|n['’]t)(?: be)? running)\b",
    r"我(?:猜|怀疑|估计|在考虑)|没在运行",
)
# The sentence says what is wanted, however softly.
WISH = any_of(
    r"\b(?:should|must(?! (?:not )?be)|better|best|fine|need to|have to|makes? sense|way to go|approach|rather|want"
    r"|prefer|lean|always|never|instead)",
    r"应该|最好|还是|一律|统一|不要|必须",
)
# A hand-off sorts what the agent says by these three.
FAILED_APPROACH = any_of(
    r"\b(?:tried|attempted|dead end|reverted|rolled back|abandoned|gave up|no (?:effect|difference)"
    r"|(?:did|does)(?:n't| not) (?:work|help|scale|fix))\b",
    r"试[过了]|尝试|行不通|回滚|放弃|没有?效果|没用|不管用|踩过坑",
)
UNSOLVED = any_of(
    r"\b(?:still (?:fail|broken|open|need|to do|missing|flaky)|not yet|haven't|have not"
    r"|remains? (?:to|open|un(?!changed|touched|affected))|unresolved|todo\b"
    r"|next steps?\b|left to do|couldn't|could not|unable to|blocked (?:on|by)|^remaining|untested|open (?:problem"
    r"|question))",
    r"仍然?(?:失败|有|未|然)|还没|尚未|未解决|待办|下一步|还需要|还剩|遗留|没能",
)
SOLVED = any_of(
    r"\b(?:fixed|resolved|done|implemented|added|finished|passes|pass|works)\b", r"已|完成|修好|通过|解决了"
)
