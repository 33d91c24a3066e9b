"""A page that is being served, with made-up tickets whose labels are known."""

import csv
import time
from contextlib import ExitStack
from itertools import product

import httpx

from tests.sample_data import LABELS, TEXTS
from ucpof.tables import TableOptions
from ucpof.web.server import serving

NAMES = list(dict.fromkeys(LABELS))
_ENDS = ("again", "today", "sadly", "now", "alas", "though", "still", "really")
TRUTH = {f"{text} {end}": label for end, (text, label) in product(_ENDS, zip(TEXTS, LABELS, strict=True))}
PATIENCE = 60  # In seconds. Only a test that fails waits so long.


def write_texts(path, texts):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *enumerate(texts)])
    return path


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return found


class Client:
    """Calls the routes as the page does."""

    def __init__(self, link):
        self.link, (self.address, _, self.key) = link, link.partition("/#key=")
        self.port, headers = int(self.address.rpartition(":")[2]), {"Authorization": f"Bearer {self.key}"}
        self.http = httpx.Client(base_url=self.address, headers=headers, trust_env=False, timeout=PATIENCE)

    def get(self, path):
        return self.http.get(f"/api/{path}").raise_for_status().json()

    def post(self, path, **body):
        reply = self.http.post(f"/api/{path}", json=body)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def refused(self, path, **body):
        reply = self.http.post(f"/api/{path}", json=body)
        assert reply.status_code == 400, reply.text
        return reply.json()["error"]

    def ended(self):
        return until(lambda: (task := self.get("state")["task"])["state"] != "running" and task)

    def run(self, action, **body):
        self.post(f"tasks/{action}", **body)
        assert (task := self.ended())["state"] == "done", task["message"]
        return self.get(f"results/{action}")

    @property
    def work(self):
        return self.get("state")["work"]

    def start(self, labels=NAMES, multi_label=False):
        self.ended()
        self.post("file/confirm")
        self.post("start", labels=[{"label": label} for label in labels], multi_label=multi_label)
        return self

    def settled(self):
        """Once the classifier has taken all that it will, and has been measured."""
        until(lambda: self.work["classifier"])
        self.run(
            "describe", label=(own := self.work["labels"][-1])["label"], name=own["label"], **_words(own)
        )
        return until(lambda: (work := self.work)["current"] and work)

    def teach(self, count):
        rows = self.post("search", unlabelled=True)["rows"][:count]
        self.post("examples", labels={row["key"]: [TRUTH[row["text"]]] for row in rows})
        return rows

    def measure(self, count):
        done = []
        while len(done) < count:
            for card in self.get("cards")["random"][: count - len(done)]:
                self.post("random", key=card["key"], labels=[TRUTH[card["text"]]])
                done.append(card)
        return done


def _words(label):
    return {"description": label["description"], "group": label["group"]}


class Page(Client):
    def __init__(self, folder, file, settings, port=0):
        self.folder, self._stack = folder, ExitStack()
        super().__init__(self._stack.enter_context(serving(folder, file, TableOptions(), settings, port)))

    def stop(self):
        self.http.close()
        self._stack.close()
