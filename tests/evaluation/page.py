"""A report, as a browser would parse it."""

import base64
from html.parser import HTMLParser
from pathlib import Path


class Page(HTMLParser):
    def __init__(self, name):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(Path(name).read_text(encoding="utf-8").replace("<wbr>", ""))
        self.text = " ".join("".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    @property
    def charts(self):
        sources = [attributes["src"] for tag, attributes in self.tags if tag == "img"]
        return [base64.b64decode(source.removeprefix("data:image/svg+xml;base64,")) for source in sources]
