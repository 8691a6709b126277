import gzip
from itertools import product

import pytest

from treering.errors import InvalidInput
from treering.service.base.text_files import Decoded, decode

SENTENCES = {
    "gb18030": "我们使用内存缓存，因为速度更快。",
    "big5": "提交之前必須執行全部測試，不要直接推送到主分支。",
    "cp932": "コミットの前に必ずすべてのテストを実行すること。",
    "cp1251": "Мы используем кэш в памяти, потому что так быстрее.",
    "cp1252": "Le cache est en mémoire, car c’est plus rapide à démarrer.",
}
ENGLISH = "- Run the tests before you push, and keep each commit small.\n" * 400
LAYOUTS = {
    "short": lambda sentence: f"# Notes\n\n- {sentence}\n",
    "json": lambda sentence: f'{{"id": "x-1", "title": "{sentence}"}}\n',
    "long": lambda sentence: f"## Notes\n\n- {sentence}\n- `make test`\n\n" * 80,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("encoding", SENTENCES)
def test_a_legacy_encoding_is_read_and_named_in_a_warning(encoding, layout):
    text = LAYOUTS[layout](SENTENCES[encoding])
    decoded = decode(text.encode(encoding), "a.md")
    assert decoded.text == text and decoded.warning.startswith(f"a.md is not UTF-8; it was read as {encoding}.")


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
def test_utf_8_with_a_damaged_byte_is_never_misread_in_silence(start):
    for sentence, padding in product(SENTENCES.values(), (b"", b" ")):
        data = start + f"# Notes\n\n- {sentence}\n".encode() + b"- \xff\n" + padding
        assert "line 4 has the byte 0xFF" in decode(data, "a.md").warning


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_unicode_is_read_whatever_its_line_ends(encoding):
    for sentence in "Plain words.", *SENTENCES.values():
        for layout, end in zip(LAYOUTS.values(), ("\r\n", "\r", "\n"), strict=True):
            text = layout(sentence)
            decoded = decode(text.replace("\n", end).encode(encoding), "a.md")
            assert decoded.text == text
            assert not decoded.warning or encoding.endswith(("le", "be"))  # which have no byte-order mark


@pytest.mark.parametrize(
    "text",
    [
        "",
        "y",
        "✓",
        "€5",
        "🎉🎉 ✅ ❌",
        "│   ├── a.json\n",
        "`A + B → A`",
        "\x1b[31mFAIL\x1b[0m é",
        "# coding: gbk\n中文",
    ],
)
def test_utf_8_that_looks_like_noise_is_still_utf_8(text):
    assert decode(text.encode(), "a.md") == Decoded("a.md", text)


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030"])
def test_one_sentence_deep_in_an_english_file_decides_the_encoding(encoding):
    text = ENGLISH + SENTENCES["gb18030"] + ENGLISH
    assert decode(text.encode(encoding), "a.md").text == text


@pytest.mark.parametrize("data", [bytes(range(256)), b"\0\0\1\1" * 50, gzip.compress(ENGLISH.encode(), mtime=0)])
def test_a_binary_file_is_refused(data):
    with pytest.raises(InvalidInput, match=r"a\.md is not text"):
        decode(data, "a.md")


def test_a_damaged_file_that_fits_no_encoding_is_refused_with_the_place():
    with pytest.raises(InvalidInput, match="is damaged: line 3 has the byte 0xFF"):
        decode(f"## 缓存\n{SENTENCES['gb18030']}\n".encode() + b"\xff\n", "a.md")
