"""Takes greetings, signatures, legal notices and security banners out of one message."""

import re
from collections.abc import Iterator, Sequence

from ucpof.reading import phrases

# A line's sentences.
Line = list[str]

# Mail programs wrap lines at 72 to 78 characters.
_WRAPPED = range(55, 81)
_MAX_NOTICE = 600
_SENTENCE_END = re.compile(r"(?<=[.!?…])\s+|(?<=[。！？])(?=.)")
# A form's question, with its answer on the same line.
_FIELD = re.compile(r"((?:[^\s:]{1,30} ){2,20}[^\s:]{1,30}:)\s+(.+)")


def body(message: Sequence[str]) -> list[Line]:
    """Nothing goes that asks a question or speaks as "I", and a signature must follow something."""
    kept: list[Line] = []
    has_content, closing = False, ""
    for line in _unwrapped(message):
        line = phrases.EXTERNAL_TAG.sub("", line)
        is_filler = phrases.RULE.fullmatch(line) or (not has_content and phrases.GREETING.fullmatch(line))
        if kept and (line == "--" or phrases.SIGN_OFF.fullmatch(line)):
            closing = "--" if closing == "--" else line
        elif is_filler or (closing and _is_signature(line, has_content and closing == "--")):
            continue
        elif own := _without_notices(_sentences(line), has_content):
            kept.append(own)
            has_content = has_content or bool(phrases.content_words(" ".join(own)))
    return kept


def _unwrapped(lines: Sequence[str]) -> Iterator[str]:
    parts: list[str] = []
    for line in [*lines, ""]:
        if parts and not (len(parts[-1]) in _WRAPPED and line[:1].islower()):
            yield " ".join(parts)
            parts = []
        parts += [line] * bool(line)


def _sentences(line: str) -> Line:
    fields = ((each, _FIELD.fullmatch(each)) for each in _SENTENCE_END.split(line) if each)
    return [part for whole, field in fields for part in (field.groups() if field else [whole])]


def _is_signature(line: str, is_set_off: bool) -> bool:
    """Unless "--" sets it off, it must have few plain words, as a name, a title or an address has."""
    words = [word.strip(".,!。，！") for word in line.split()]
    is_name = 2 * sum(word.isalpha() and not word[0].isupper() for word in words) < len(words)
    return (is_set_off or is_name) and not phrases.PERSONAL.search(line)


def _without_notices(line: Line, after_content: bool) -> Line:
    """Below the message, a notice runs to the end of its line."""
    kept, within = [], False
    for sentence in line:
        if phrases.DEVICE.fullmatch(sentence):
            continue
        if not phrases.PERSONAL.search(sentence) and (
            within or phrases.NOTICE.search(sentence[:_MAX_NOTICE])
        ):
            within = after_content
        else:
            kept.append(sentence)
            after_content = after_content or len(phrases.content_words(sentence)) > 2
    return kept
