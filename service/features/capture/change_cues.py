"""The phrases that bear on a change of mind. None decides anything alone: the scorer weighs them."""

from __future__ import annotations

from treering.embeddings.terms import terms
from treering.service.features.capture.cues import any_of
from treering.service.text import negation

# One thing takes the place of another.
CHANGES = any_of(
    r"\b(?:instead|rather than|switch\w*|swap\w*|replac\w+|migrat\w+|mov(?:e|ed|ing)|convert\w*|port(?:ed|ing)"
    r"|rewr[io]te|rewriting|redo|chang(?:e|ed)|becomes?|go(?:ing)? (?:back|with|to)|revert\w*)\b",
    r"[改换切迁搬转][用成为到回走]|替换|取代|迁移|重[写做]|[，。\s]换|^换",
)
# Something is given up.
ENDS = any_of(
    r"\b(?:drop\w*|ditch\w*|scrap\w*|kill|cancel\w*|bin|scratch|rip\w*|rid of|remov\w+|delet\w+|uninstall\w*|retir\w+"
    r"|abandon\w*|forget"
    r"|stop|no more|no longer|any ?more|gone|done with|has to go|is over|out)\b",
    r"去掉|删[掉除]|移除|拆|干掉|放弃|弃用|取消|卸载|不再|[不别].{0,12}了",
)
# An earlier choice is regretted.
REGRETS = any_of(
    r"\b(?:changed? (?:my|our) minds?|change of plans?|scratch that|second thoughts?|after all|actually|mistake|wrong"
    r"|overkill|nightmare|enough|never ?mind|(?:go|going|switch|move|change) back|too \w+|isn['’]t working"
    r"|not worth)\b",
    r"改主意|还是|改回|算了|错了|受够|太\w|不够|不想",
)
# It holds everywhere, and from now on.
FOR_GOOD = any_of(
    r"\b(?:from (?:now|here) on|going forward|everywhere|everything|altogether|entirely|completely|whole|now"
    r"|any ?more|no more|no longer|always|never)\b",
    r"以后|今后|之后|全部|全[换改都]|整个|一律|统一|彻底|现在|不再",
)
# It holds in one place, or for a while.
NARROWS = any_of(
    r"\b(?:except\w*|(?:this|that) (?:one|once|time|\w+ (?:only|can|is|should))|one-off|for (?:now|this|that|those|the)"
    r"|(?:those|these|them) only|only (?:for|in|on|when)|just (?:for|in|this)|temporar\w+|locally|here|there|today"
    r"|in (?:the |those |that |this )?(?:\w+ )?(?:tests?|dev\w*|ci|staging|scripts?)|fall ?back|when|if|unless|exempt"
    r"|different|separate\w*)\b",
    r"例外|除了|这次|这个|那个|这里|暂时|临时|先|今天|本地|只有|[只仅][在对给有]|测试里|的时候|降级|如果|单独|特殊",
)
# Something stays as it was.
STAYS = any_of(
    r"\b(?:still|stays?|remains?|keeps?|kept|unchanged|untouched|as before|as is|the rest|others?|otherwise|else\w*"
    r"|only|one-off|alone|leave)\b",
    r"仍|依然|还是|不变|保持|继续|其[他余它]|照旧|[只仅]",
)
# Something comes on top of what there is.
ADDS = any_of(
    r"\b(?:also|too(?! \w)|as well|either|add\w*|includ\w+|and at)\b|^and\b", r"也|再加|加[上个入]|添加|带上|增加"
)
# Everyday work, which decides nothing.
CHORE = any_of(
    r"\b(?:fix\w*|bug|fail\w*|error|crash\w*|debug\w*|unused|dead|restart\w*|re-?run|run the|review|check|why|again"
    r"|renam\w+|upgrad\w+|sorry|typo|commit|flush\w*|clean\w*)\b",
    r"修复|修一?[下了]|报错|失败|没用的|多余|重启|看看|查一下|怎么|抱歉|改名|升级|清",
)
# A doubt, or the opinion of someone else.
HEDGE = any_of(
    r"\b(?:maybe|perhaps|might|probably|not sure|i think|i wonder|thinking (?:of|about)|consider\w*|lean\w+|someday"
    r"|eventually|later|at some point|could|would|try|says?|said|if we)\b",
    r"可能|也许|或许|倾向|考虑|要不要|说不定|试试|以后再|回头|有人说|听说",
)
ASKS = any_of(r"[?？]\W*$|[吗呢]\W*$|^(?:why|what|how|should (?:we|i)|would|is|are|does|do (?:we|you))\b")
REQUESTS = any_of(r"^(?:\w+,? )?(?:(?:can|could|would|will) (?:you|we)|let['’]?s)\b|^(?:能不能|可以|能否|麻烦)")
# A change is turned down.
DECLINES = any_of(
    r"\b(?:don['’]?t|do not|never|no need to|not) (?:\w+ )?(?:replace|change|switch|remove|drop|touch|move|migrate)"
    r"|\b(?:leave it|stick with|stay with|keep using)\b",
    r"[不别][要用]?[换改动删]|继续用|保持不变",
)
REFERS_BACK = any_of(r"\b(?:it|that|them|this|those)\b", r"它|那就?|这个|^\W*[调改换减加提降拆]")
# The end of the words before a number that is being set.
SETS = any_of(r"(?:\b(?:to|be|it|that|allow|do|use|after|now)|[=→>到成为改留开]|放宽)\s*$")
# The terms of verbs that set anything, and so name no subject.
ADJUSTS = frozenset(
    terms(
        "set bump raise lower cut change make increase reduce drop use allow"
        " default max new go put run need want last require shorten extend"
    )
)
# Numbers that pick from a list.
LISTS_STEPS = any_of(r"(?<![\d.,])\d(?:, ?|\s?\+\s?| and |、|和)\d(?![\d.])|\b(?:option|step|item|tackle|fix) #?\d")
# A place or a case is singled out.
SCOPE = any_of(
    r"(?:^|\n)(?:for|in|on) (?!the future)|\bonly (?:need|get)|\beveryone else|\b(?:can|may) (?:use|have|be|stay"
    r"|return)\b|可以"
)
# The words that any request for a change may have, whatever its subject.
OF_CHANGE = any_of(*(cue.pattern for cue in (CHANGES, ENDS, REGRETS, FOR_GOOD)), "[把请就都要给到为吧了上下走]")
NEGATES = any_of(negation.EXCLUSION)
