"""The text that a reader of an HTML page or mail sees."""

import html
import re

from ucpof.errors import InputError

# Parsing takes time that grows with the square of the depth. A long, styled thread has a few thousand.
MAX_ELEMENTS = 20_000
MAX_CHARACTERS = 10_000_000

_BLOCKS = (
    "address,article,aside,blockquote,br,caption,center,dd,div,dt,fieldset,figcaption,footer,form,h1,h2,h3,h4,"
    "h5,h6,header,hr,li,main,nav,option,p,pre,section,summary,table,td,th,tr"
)
_UNSEEN = "head,title,style,script,template,iframe,noembed,noframes,xml"
_INLINE = "a,b,body,code,em,font,html,i,img,meta,ol,small,span,strong,sub,sup,u,ul"
_HIDING = re.compile(r"(?<![\w-])(display\s*:\s*none|visibility\s*:\s*hidden)", re.IGNORECASE)
# Only known names count, so that `<ann@example.org>` and `a<b and c>d` stay text.
_NAMES = f"{_BLOCKS},{_UNSEEN},{_INLINE}".replace(",", "|")
_TAG = re.compile(rf"<(?=/?(?:{_NAMES})(?:\s*/?>|\s+[\w:-]+\s*=)|!doctype\s+html)", re.IGNORECASE)
_ENTITY = re.compile(
    r"&(?=(?:amp|lt|gt|quot|apos|nbsp|[lr][sd]quo|[mn]dash|[a-z](?:acute|uml)|#x?[\da-f]+);)", re.I
)
# Mails pad their previews with these.
_PADDING = re.compile("[\u00ad\u034f]|(?<!\\S)[\u200c\u200d]+")
_BREAK = "\u2029"


def looks_like_html(text: str) -> bool:
    return "<" in text and bool(_TAG.search(text))


def visible_text(text: str, location: str) -> str:
    """A line for each block. Plain text stays as it is, and so does the result of an earlier call."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"{location}: the text has more than {MAX_CHARACTERS:,} characters, the limit for HTML."
        )
    if not looks_like_html(text) and _ENTITY.search(text):  # Some exports escape the whole page.
        text = html.unescape(text)
    if looks_like_html(text):
        text = _parsed(text, location)
    return _ENTITY.sub("& ", _TAG.sub("< ", text))


def _parsed(page: str, location: str) -> str:
    from selectolax.lexbor import LexborHTMLParser

    if page.count("<") - page.count("</") > MAX_ELEMENTS:
        raise InputError(f"{location}: the HTML has more than {MAX_ELEMENTS:,} elements, which is the limit.")
    tree = LexborHTMLParser(page.encode(errors="replace"))
    hidden = [node for node in tree.css("[style]") if _HIDING.search(node.attrs.get("style") or "")]
    for node in (*tree.css(f"{_UNSEEN},[hidden]"), *hidden):
        if node.tag != "html":  # The root cannot be removed.
            node.decompose(recursive=False)
    for node in tree.css(_BLOCKS):
        node.insert_before(_BREAK)
        node.insert_after(_BREAK)
    blocks = _PADDING.sub("", tree.root.text() if tree.root else "").split(_BREAK)
    return "\n".join(filter(None, (" ".join(block.split()) for block in blocks)))
