"""The wordings, in English and Chinese, that mark a sentence as worth keeping."""

from __future__ import annotations

import re


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# Where an order can begin: at the start of a clause, after any polite or impatient words.
_ORDER = r"(?:^|[,;:—(] ?| - |\b(?:and|but|so) )(?:(?:please|pls|also|and|just|but|again|ok|no|wait|actually) ){0,3}"
_VERB = r"(?!(?:mind|been|seen|heard|had|was|the|a|an|got|knew|thought|saw|said|did|forget|wanted)\b)"
_VERB += r"(?!\w+(?:[^e]ed|[^su]s|[^r]ing)\b)\w"
_ORDER_ZH = r"(?:^|[，,；;：:、 ])(?:请|也|还有|另外|你|我们|咱们|但是?)?"
_BECAUSE = r"\b(?:because|since|so that|due to|given that|otherwise|to avoid|as (?:it|we|they|the|that))\b"

QUESTION = _any(r"[?？]\W*$", r"[吗呢]\W*$", r"^(?:why|what|how|should (?:we|i)|is (?:it|there)|do (?:we|you))\b")
POLITE_ORDER = _any(r"^(?:can|could|would|will) you (?:please )?(?:always|never|stop|from now on)\b")
FOR_NOW = _any(
    r"\b(?:for now|(?<!at )this time|this once|right now|for the moment|yet|today|temporarily|for this (?:one|task"
    r"|run|pr"
    r"|commit|change|session|fix)|until i|in this case)\b",
    r"暂时|暂且|这次|这一次|本次|今天|先别|先不|临时(?!文件|目录|表)|以后再|回头再",
)
UNSURE = _any(
    r"\b(?:maybe|perhaps|might|not sure|i wonder|i'm thinking|what if|i guess|probably|possibly|haven't decided"
    r"|if we|we could)\b",
    r"也许|或许|可能|要不要|是不是|不确定|还没(?:决定|想好)|说不定|是否",
)
HEARSAY = _any(
    r"\b(?:docs?|readme|page|article|blog|post|guide|comment|message|error|he|she|they|someone|colleague|it)"
    r" (?:says?|said|claims?|suggests?|recommends?|tells?)\b|\baccording to\b",
    r"(?:文档|文章|网页|博客|网上|同事|有人|他们?|她)[里上中]?(?:说|写|建议)|据说",
)
STANDING = _any(
    rf"{_ORDER}(?:always|never(?: ever)?,?) {_VERB}",
    rf"\b(?:we|you to|remember to|make sure (?:to|you)) (?:always|never) {_VERB}",
    r"^(?!(?:the|this|that|it|i)\b).{0,80}\b(?:must|should|shall) (?:always|never)\b(?! have (?:been|happened))",
    rf"{_ORDER}(?:make sure|be sure|remember|don't forget|run)\b.{{3,100}}\b(?:(?:before|after) (?:every|each|any)"
    r"|every time|whenever)\b",
    r"\b(?:from now on|from here on|going forward|henceforth|under no circumstances|as a rule|at all times)\b",
    r"^in (?:the )?future,? (?!we (?:may|will|want))|\b(?:don't|do not) ever\b|^(?:standing |house |new )?rule:",
    rf"{_ORDER}(?:don't|do not) .{{3,80}} (?:ever again|any ?more)\b",
    r"^(?:whenever|every time|each time|any ?time) you [^,]{3,80}, (?!(?:it|you|the|i|we|there)\b)",
    rf"{_ORDER_ZH}(?:以后|今后|往后|从现在[起开]|从今)(?!我|会|就会|有空|有时间)",
    r"以后(?:都|一律|请)|(?:记住|记得|项目|仓库)[里中]?以后|不要再|别再|不许再|不准再|永远(?:不要|别|不能|用|使用"
    r"|都要)|一律|严禁|绝对?不(?:要|能|允许|可以)",
    r"任何时候都|始终(?:要|使用|用|保持)|每次.{1,25}(?:都要|都必须|都得|务必|必须)(?!等|花)|总是要|千万(?:不要|别)",
    rf"{_ORDER_ZH}禁止",
)
CORRECTION = _any(
    rf"{_ORDER}(?:don't|do not|dont) (?!(?:worry|know|think|see|bother|care|mind|understand|forget|get|have|remember"
    r"|want|need|like|be|read|stop|wait|ask me)\b)\w+ (?!(?:it|that|this|them|those|these|anything|so)\b)\S",
    rf"{_ORDER}(?:stop (?!\w*thing)\w+ing|avoid|no more|only use) ",
    rf"{_ORDER}(?:we )?(?:use|prefer|put|keep|write|run|call|name) .{{1,80}}(?:, not|and not| instead of"
    r"| rather than) ",
    r"\b(?:we (?:don't|do not|no longer) (?:use|support|allow|commit)|i (?:already )?told you|you keep \w+ing)\b",
    r"^(?:no|nope|wrong|that's (?:wrong|not right|incorrect))\b[,.!: —-]+(?:we(?! (?:want|need|can|could|just))|our"
    r"|use|in this|the .{1,60} (?:is|are|lives?))\b",
    r"\b(?:in this (?:repo|project|codebase)|our convention)\b.{0,60}\b(?:use|go|goes|live|is to)\b",
    r"\b(?:all|every|each) [\w -]{1,40} (?:must|ha(?:s|ve) to)\b(?! have been)|\bmust(?: not|n't)\b",
    r"\b(?:must|should) (?:always|never)\b(?! have)|\b(?:go|goes|belongs?|lives?) (?:in|under|through) .{1,60}, not ",
    r"\b(?:is|are) (?:not allowed|forbidden|banned|off[- ]limits)\b|^(?:that's|this is) not how we .{0,30}\. \w",
    r"(?:不能|不得|不允许).{1,30}必须|必须.{1,30}(?:不能|不得|不允许|不要)|^(?!我).{0,20}必须(?:用|使用|走|放|写|加"
    r"|经过)",
    rf"{_ORDER_ZH}(?:不要|别(?![的人处名])|不许|不准)(?!担心|急|客气|管|忘|紧)",
    r"^(?:不对|错了|不是)[，,。！].{0,30}(?:用|应该|是|放)|(?:说过|说了)(?:多少|好几|很多|了|，)"
    r"|用.{1,25}[，,] ?(?:而不是|不是|不用)",
    r"(?:所有|每个).{1,25}(?:必须|都要)|统一(?:用|使用|放|走)|我们(?:项目)?不用|(?:不要|不能|别)(?:用|使用|直接)",
)
PREFERENCE = _any(
    r"\b(?:i|we)(?: would|'d| really| generally| much| strongly)? (?:prefer|rather|only want|always want|never want)\b",
    r"\bi (?:don't like|dislike|hate|like) (?!(?:it|that|this|the|how|what|your)\b)|\bmy preference\b",
    r"我(?:个人)?(?:更|比较|不)?(?:喜欢|偏好|倾向|习惯)(?!这|那|你)",
)
DECISION = _any(
    r"\b(?:we|i)(?:'ve| have)? (?:decided|chose|chosen|opted|settled on|went with|picked|agreed (?:on|to))\b"
    r"|^decision:",
    r"\b(?:let's|we'll|we will|we're|we are|i'll|i will|i'm) (?:go(?:ing)? with|stick(?:ing)? (?:with|to)"
    r"|standardi[sz])",
    r"^(?:decided|chose|opted|settled on|going with|go with)\b",
    r"决定(?!性|了吗)|就用|就选|定了|敲定|最终(?:选|用|采用)|选择了|选用",
)
# These tell of a decision only when a reason comes with them.
CHOICE = _any(
    r"\b(?:let's|we'll|we will|we should|we're|we are|i'll|i will|i'm|i|we|i've) (?:use|used|using|keep|keeping|kept"
    r"|switch(?:ed|ing)?|mov(?:e|ed|ing)|stor(?:e|ed|ing)|drop(?:ped|ping)?|adopt(?:ed|ing)?)\b",
    r"^(?:use|using|switch(?:ed|ing)? to)\b|采用|改用|换成|选择?|我们用|使用|改成",
)
REASON = _any(_BECAUSE, r"因为|由于|原因是|理由是|为了|以免|否则|这样(?:可以|就|能)")
WEIGHED = _any(REASON.pattern, r" over |而不是")
FACT = _any(
    r"^(?:please )?(?:remember(?: that|:|,)|note(?: that|:)|keep in mind|fyi\b|for the record|for future reference"
    r"|heads up)",
    r"^请?(?:记住|记一下|注意[，,：:]|提醒一下)",
)
FAILED_APPROACH = _any(
    r"\b(?:tried|attempted)\b.{3,200}\b(?:but|didn't|did not|failed|broke|no luck|worse)\b",
    r"\b(?:didn't|did not|doesn't|does not|won't) (?:work|help|scale|fix \w+)\b.{0,60}(?:\b(?:because|since|as)\b"
    r"|[:;—] ?\w)",
    r"^\w+ing\b.{3,120}\b(?:(?:didn't|did not) (?:work|help|fix)|made no difference|made (?:it|things) worse)",
    r"\b(?:dead end|(?:reverted|rolled back|abandoned|gave up on)\b.{0,100}\b(?:because|since))\b",
    r"(?:试过|试了|尝试).{2,80}(?:但|不行|没用|失败|无效|没有?效果|结果)|行不通|(?:回滚|放弃)了?.{0,40}因为",
)
CAUSE = _any(
    r"\b(?:root cause(?: is| was|:)|(?:was|were|is) caused by|(?:the|real|actual) (?:bug|cause|culprit|problem"
    r"|issue) (?:was|is)\b"
    r"|(?:failed|fails|failing|crashed|crashes|broke|happened|happens) because)",
    r"根本原因|根因|问题(?:出在|在于|是)|(?:报错|失败|错误|崩溃|超时|乱码)的?(?:原因是|是因为|是由于)|^原因是|导致的",
)
FIX = _any(
    r"\b(?:(?:fixed|resolved|solved)\b.{0,60}\bby|the (?:fix|solution|workaround) (?:is|was)|(?<!already )(?:fixed"
    r"|solved|fixes) it)\b|^fix:",
    r"解决(?:办法|方法|方案)是|修复(?:方法|方式)是|(?:后|就|即可)(?:问题)?(?:解决|修复|好了|恢复|通过)"
    r"|通过.{2,40}(?:解决|修复)",
)
REMEDY = _any(r"\b(?:fix|add|chang|pinn|replac|switch|mov|updat|install|remov|set)\w*\b", r"改|加|换|修复|安装|删|升级")
SETTLED_CAUSE = _any(
    r"root cause|caused by|\b(?:bug|cause|culprit|problem|issue) was\b|\bbecause\b", r"因|问题出在|导致"
)
TROUBLE = _any(r"\b(?:fail|error|crash|broke|bug|hang|hung|leak|missing|wrong|time[d ]*out)", r"失败|报错|崩溃|超时")
# How the agent went about its work is no decision about the project.
ERRAND = _any(r"\bto (?:find|check|look|see|search|read|inspect|verify|confirm)\b", r"查找|查看|搜索|确认")
NARRATION = _any(
    r"^(?:now,? |first,? |next,? )?(?:let me|i need to|i'll (?:check|look|read|start|search))", r"^(?:让我|我先|我来)"
)
UNSOLVED = _any(
    r"\b(?:still (?:fail|broken|open|need|to do|missing|flaky)|not yet|haven't|have not"
    r"|remains? (?:to|open|un)|unresolved|todo\b"
    r"|next steps?\b|left to do|couldn't|could not|unable to|blocked (?:on|by)|^remaining|untested|open (?:problem"
    r"|question))",
    r"仍然?(?:失败|有|未|然)|还没|尚未|未解决|待办|下一步|还需要|还剩|遗留|没能",
)
# A sentence that begins so leans on the one before it.
LEANS_BACK = _any(
    r"^(?:it|its|it's|that|that's|this|they|these|those|because|otherwise|so|but|the reason|instead)\b",
    r"^(?:它|这|那样|因为|否则|不然|所以|但|原因|理由|结果)",
)
POINTS_BACK = _any(
    r"\b(?:do|doing|use|touch|with|like|change|run) (?:that|this|it|them)\b(?! [a-z]{6})", r"这样|那样|这么|那么做"
)
FILLER = re.compile(
    r"^(?:(?:no|nope|ok|okay|alright|right|well|yes|yeah|also|and|btw|oh|hmm|ugh|again|actually|great|perfect|good"
    r"|thanks"
    r"|i see|wait|one more thing|by the way|不对|错了|不|好的?|嗯|对了|另外|还有|行)(?:[,，!！:：]| [-—]) ?|(?:also"
    r"|and|btw) )+",
    re.IGNORECASE,
)
SOLVED = _any(r"\b(?:fixed|resolved|done|implemented|added|finished|passes|pass|works)\b", r"已|完成|修好|通过|解决了")
REQUEST = _any(r"\b(?:(?:can|could|would) (?:you|we)|please|let's|how about)\b", r"帮|请|能不能|可以")
