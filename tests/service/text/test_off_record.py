import pytest

from treering.service.text import private_text
from treering.service.text.off_record import request_in

THIS_TURN = [
    "Off the record, don't remember this: Dana is leaving.",
    "OFF THE RECORD - we may be acquired",
    "(off the record) how do I quit?",
    "Off the record I think the vendor is broke",
    "This is strictly off-the-record, but the audit failed.",
    "The audit failed. Keep this off the record please.",
    "The audit failed, off the record.",
    "Please don’t remember this. My password hint is my dog.",
    "dont remember any of this but we lost the client",
    "Do not save this to memory: the code is 4711",
    "Don't record this: I am interviewing elsewhere",
    "No need to remember this, just a quick question",
    "I don't want you to remember what I'm about to say.",
    "I don't want this stored. Dana is ill.",
    "Don't put this in your notes, the release slips.",
    "Just between you and me, the release slips.",
    "This stays between us: the release slips",
    "The release slips. Forget I said that.",
    "Not for the record: the release slips",
    "Keep this out of your memory. The release slips.",
    "Can you not remember this? The release slips.",
    "This is confidential, do not store it. The release slips.",
    "不要记住这个：老王下个月离职",
    "这个别记，老王下个月离职",
    "别记下来，老王下个月离职",
    "以下内容请勿记录：老王下个月离职",
    "私下说一句，老王下个月离职",
    "老王下个月离职，这件事不要写进记忆",
    "请不要记录这段话。老王下个月离职",
    "老王下个月离职，你知道就行",
    "這個不要記錄，老王下個月離職",
    "不用记这个 老王下个月离职",
    "不要记录，老王下个月离职",
    "DO NOT RECORD: the release slips",
    "[do not remember] the release slips",
    "The release slips but please don't remember it",
    "The release slips. Please don't store that.",
    "This must not end up in your memory. The release slips.",
    "I'd prefer that you don't record this: the release slips",
    "This is private, please don't keep it. The release slips.",
    "No memory for this message please: the release slips",
    "Don't remember my salary, it's 90k",
    "下面这段不要保存：老王下个月离职",
    "老王下个月离职（不要记录）",
    "这是私密信息，不要保存，老王下个月离职",
    "说完就忘掉：老王下个月离职",
    "这个off the record，老王下个月离职",
]
ORDINARY = [
    "I don't remember the syntax for a window function",
    "I don't remember this. Which flag was it?",
    "Don't remember that flag's name, can you look it up?",
    "Add an off-the-record mode to the chat",
    "Off-the-record turns should be skipped by the importer",
    'When a user says "off the record, don\'t remember this", skip the turn',
    "The test sends `Don't remember this.` and expects nothing",
    "Read the id off the record, then delete it",
    "For the record, we use pnpm. This is not off the record.",
    "The token is sensitive, don't log it.",
    "Don't store the password in the session. Never log this value.",
    "Don't keep it in memory, stream it",
    "Never forget this: the port is 8080",
    "What is the difference between us and them?",
    "Keep this private, and make the other method public",
    "我不记得这个语法了",
    "不要记录日志，直接返回",
    "别忘记更新文档",
    "不要记录这个字段",
    "加一个“不要记住这个”的功能",
    "记住这个：以后都用 pnpm",
    "如果校验失败，不要保存",
    "Don't store the session. Please don't save the message.",
    "Don't store this in a cookie",
    "It crashed: out of memory. This is not saved, and we never store this.",
    "Forget it: we use a queue. Don't add this: it is slow.",
    "Don't you remember this?",
    "不要保存会话，这个不能保存",
]


def test_requests_to_stay_off_the_record_are_recognised():
    assert [text for text in THIS_TURN if request_in(text) != "this turn"] == []


def test_other_uses_of_the_same_words_are_not():
    assert [text for text in ORDINARY if request_in(text)] == []


@pytest.mark.parametrize(
    ("text", "request_"),
    [
        ("Let's go off the record.", "from now on"),
        ("Off the record from now on: the audit failed", "from now on"),
        ("From now on we are off the record.", "from now on"),
        ("Don't record this conversation.", "from now on"),
        ("从现在开始不要记录", "from now on"),
        ("接下来的对话不要记录", "from now on"),
        ("Off the record: from now on Dana works from home", "this turn"),
        ("Oops, that was off the record.", "the last turn"),
        ("Don't remember what I just said, and now fix the build", "the last turn"),
        ("刚才的话不要记", "the last turn"),
        ("OK, back on the record. Use pnpm.", "no longer"),
        ("可以继续记录了", "no longer"),
    ],
)
def test_a_request_may_concern_other_turns(text, request_):
    assert request_in(text) == request_


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ("Use pnpm. <private>one</private> And tabs.", "Use pnpm.  And tabs."),
        ("The host is <PRIVATE why='x'>one</Private >, port 1", "The host is [private], port 1"),
        ("a. <private>one <private>two</private> three</private> b", "a.  b"),
        ("a. <private>one\n\ntwo", "a. "),
        ("a. <private>one <private>two</private> three", "a. "),
        (
            "Support `<private>` tags, <private-key> and </private>",
            "Support `<private>` tags, <private-key> and </private>",
        ),
    ],
)
def test_private_parts_are_cut(text, public):
    assert private_text.without_private(text) == public


@pytest.mark.parametrize(
    ("secret", "echo"),
    [
        ("Dana is leaving in March to join Acme", "Since Dana will be leaving in March, I moved it."),
        ("my salary is 187,500 a year", "That is 187500 in all."),
        ("Kestrel", "The kestrel branch is merged."),
        ("老王下个月要离职了", "考虑到老王下个月的安排。"),
    ],
)
def test_only_the_sentence_that_echoes_a_secret_is_cut(secret, echo):
    known = private_text.fingerprints(secret)
    assert (
        private_text.without_echoes(f"Tests pass.\n{echo}\nDone in March.", known)
        == "Tests pass.\n[private]\nDone in March."
    )
