"""Turns the bytes of a file into text, whatever encoding and line ends it was saved with."""

from __future__ import annotations

from typing import NamedTuple

from treering.errors import InvalidInput

_UNICODE = ["utf_8", "utf_16", "utf_32", "utf_16_le", "utf_16_be"]
# EUC-KR is left out because a few words of GBK are valid in it too, and would be read as Korean.
_LEGACY = ["gb18030", "big5", "cp932", "cp1251", "cp1252"]
# The detector's default of 0.2 refuses text that is rich in symbols. UTF-16 misread as UTF-8 scores about 4.
_MAX_NOISE = 3.0
# One long sample, because the default of five short ones misses the few words that are not ASCII in a log or a guide.
_SAMPLE_CHARS = 2**20


class Decoded(NamedTuple):
    """The text of a file, and the name that messages call it by."""

    name: str
    text: str
    warning: str = ""
    """Set when the encoding could only be guessed."""


def decode(data: bytes, name: str) -> Decoded:
    """Decodes a file to text with Unix line ends and no byte-order mark. Raises InvalidInput if it is binary."""
    from charset_normalizer import from_bytes  # here, so that a command that reads no file does not load it

    matches = from_bytes(
        data,
        cp_isolation=_UNICODE + _LEGACY,
        threshold=_MAX_NOISE,
        steps=1,
        chunk_size=_SAMPLE_CHARS,
        language_threshold=0.5,  # below this, the English in a file speaks for cp1252
        preemptive_behaviour=False,  # a `charset=` in a note is about some other file
        enable_fallback=False,
    )
    # The matches come best first, but the best for English UTF-8 with one accent or arrow is often cp1252.
    match = min(matches, key=lambda each: "utf_8" not in each.could_be_from_charset, default=None)
    fault = _utf_8_fault(data)
    if match is None:
        raise InvalidInput(
            f"{name} is not text, or is damaged: {fault}." if fault else f"{name} is not text.",
            "If it is compressed or a database, export it as text first. If it has damaged bytes, save it as UTF-8.",
        )
    text = str(match).replace("\r\n", "\n").replace("\r", "\n")
    if match.bom or not fault:
        return Decoded(name, text)
    # No detector tells UTF-8 with a damaged byte from a legacy encoding, so the reader is told of both.
    guess = f"{name} is not UTF-8; it was read as {match.encoding}."
    return Decoded(name, text, f"{guess} If it should be UTF-8, its text is garbled until you repair it: {fault}.")


def _utf_8_fault(data: bytes) -> str:
    """Names the first place that is not valid UTF-8, or returns "" if there is none."""
    try:
        data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        return f"line {line} has the byte 0x{data[error.start]:02X}"
    return ""
