"""Reads an mbox file or a single mail (.eml), with a row for each message."""

import email
import email.policy
import io
import re
from collections.abc import Iterator
from contextlib import ExitStack
from email.message import EmailMessage
from functools import partial
from typing import IO

from ucpof.data.html import visible_text
from ucpof.errors import InputError
from ucpof.tables import limits
from ucpof.tables.source import Source
from ucpof.tables.table import Row, Table

# A sentence may begin with "From" too, but has no time and year in this place.
MBOX_START = rb"From \S+ +\w{3},? [\w ]+ \d\d?:\d\d[^\n]*\n"
EML_START = (
    rb"(?is)(?=[\w-]+:)(?=(?:[^\n]+\n)*?from:[^\n]*@)"
    rb"(?:[\w-]+:[^\n]*\n|[ \t][^\n]+\n)*?(?:received|return-path|message-id|mime-version|subject):"
)
MAX_MAIL_BYTES = 100 * 2**20

_HEADERS = ("message_id", "date", "from", "to", "subject")


def read_mail(source: Source, encoding: str | None, stack: ExitStack) -> Table:
    """`text` is the subject and the body. `encoding` is for a body that names none."""
    # Any line end becomes \n, and no other byte changes.
    lines = stack.enter_context(io.TextIOWrapper(stack.enter_context(source.open()), "latin-1"))
    messages = enumerate(_messages(lines, source.name), 1)
    rows = (_row(content, f"{source.name}, message {number}", encoding) for number, content in messages)
    return Table(source.name, rows, (*_HEADERS, "body", "text"))


def _messages(lines: IO[str], name: str) -> Iterator[bytes]:
    """`mailbox.mbox` takes only a path, and would start a message at any line that begins with `From `."""
    message, boxed = bytearray(), False
    for read in iter(partial(lines.readline, MAX_MAIL_BYTES + 1), ""):
        line = read.encode("latin-1")
        line = line if message else line.removeprefix(b"\xef\xbb\xbf").lstrip()
        if line.startswith(b"From ") and (not message or (boxed and re.match(MBOX_START, line))):
            if message:
                yield bytes(message)
            message, boxed = bytearray(), True
        else:
            message += line[1:] if boxed and re.match(rb">+From ", line) else line
        if len(message) > MAX_MAIL_BYTES:
            raise InputError(f"{name} has a message of more than {MAX_MAIL_BYTES // 2**20} MiB, the limit.")
    if message:
        yield bytes(message)


def _row(content: bytes, location: str, encoding: str | None) -> Row:
    values = dict.fromkeys((*_HEADERS, "body", "text"), "")
    try:
        message = email.message_from_bytes(content, policy=email.policy.default)
        if not message.keys():
            return Row(values, location, "this is no mail, as it has no headers.")
        values |= {name: str(message.get(name.replace("_", "-"), "")) for name in _HEADERS}
        values["body"] = _body(message, location, encoding)
    except InputError as error:
        return Row(values, location, str(error).removeprefix(f"{location}: "))
    except UnicodeError as error:
        return Row(
            values,
            location,
            f"its text cannot be decoded ({error}). If it names no charset, pass --encoding.",
        )
    except Exception as error:  # A malformed header can raise nearly anything inside `email`.
        return Row(values, location, f"the mail cannot be read ({error}).")
    if len(values["body"]) > limits.MAX_ROW_CHARACTERS:
        raise limits.row_too_long(location)
    values["text"] = f"{values['subject']}\n{values['body']}".strip()
    return Row(values, location)


def _body(message: EmailMessage, location: str, encoding: str | None) -> str:
    """The plain part, or else what the HTML part shows. Attachments are left out."""
    for kind in ("plain", "html"):
        if (part := message.get_body((kind,))) and isinstance(
            content := part.get_payload(decode=True), bytes
        ):
            charset = part.get_content_charset("us-ascii")
            # Mailers say ASCII for want of a charset, and Latin-1 for Windows-1252.
            charset = {"us-ascii": encoding or "utf-8", "iso-8859-1": "cp1252"}.get(charset, charset)
            text = content.decode(charset).replace("\r\n", "\n")
            if text := (visible_text(text, location) if kind == "html" else text).strip():
                return text
    return ""
