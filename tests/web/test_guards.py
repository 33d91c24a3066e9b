"""Who may use the page, which files it reads, and what it says of bad input."""

import json
import socket
import sqlite3
from contextlib import closing

import pytest

from tests.shell import Shell
from tests.web.running import NAMES, TRUTH, write_texts
from ucpof import Classifier, FolderError


def test_only_a_local_request_with_the_key_is_answered(serve):
    ui = serve(None)

    def status(path="/api/state", **headers):
        return ui.http.get(path, headers=headers).status_code

    assert status() == status(Host=f"localhost:{ui.port}") == status(Origin=ui.address) == 200
    assert status(Authorization="") == status(Authorization="Bearer other") == 401
    assert status(Host=f"example.com:{ui.port}") == status("/", Host="127.0.0.1.example.com") == 403
    assert {status(Origin=origin) for origin in ("https://example.com", "null", "http://127.0.0.1:1")} == {
        403
    }
    assert status(**{"X-Folder": "another"}) == 409
    assert status("/", Authorization="") == 200
    assert "frame-ancestors 'none'" in ui.http.get("/").headers["content-security-policy"]


def test_the_key_reaches_no_file_and_only_the_owner_can_enter_its_folder(ui):
    ui.teach(2)
    ui.settled()
    assert not any(ui.key.encode() in each.read_bytes() for each in ui.folder.rglob("*") if each.is_file())
    assert (ui.folder / ".page").stat().st_mode & 0o077 == 0


def test_it_serves_and_reads_no_file_but_its_own(serve, tmp_path):
    ui, private = serve(None), write_texts(tmp_path / "private.csv", ["one", "two"])
    paths = "/%2e%2e/app.py", f"/{private}", "/results/guess", "/types.d.ts"
    assert {ui.http.get(path).status_code for path in paths} == {404}
    ui.http.post("/api/file", params={"name": "../../../../../escaped.csv"}, content=b"text\nhello there\n")
    ui.start()
    [copy] = tmp_path.rglob("*escaped.csv")
    assert ui.folder / ".page" in copy.parents
    ui.stop()

    noted = {"digest": copy.parent.parent.name, "name": str(private), "options": {"text_columns": []}}
    with closing(sqlite3.connect(ui.folder / ".page/journal.sqlite")) as database, database:
        database.execute("UPDATE settings SET value = ? WHERE name = 'file'", [json.dumps(noted)])
    ui = serve(None)
    assert (ui.get("state")["task"], ui.get("state")["has_file"]) == (None, False)
    ui.stop()
    copy.with_name("private.csv").symlink_to(private)
    with pytest.raises(FolderError, match="is a link"):
        serve(None)


def test_input_past_a_limit_is_refused(serve, monkeypatch):
    ui = serve(None)
    monkeypatch.setattr("ucpof.web.workspace.MAX_FILE_BYTES", 2**20)
    monkeypatch.setattr("ucpof.web.access.MAX_BODY_BYTES", 10)
    reply = ui.http.post("/api/file?name=big.csv", content=b"a" * (2**20 + 1))
    assert (reply.status_code, ui.get("state")["offered"]) == (400, None)
    assert "big.csv is larger than the page's limit of 1 MiB" in reply.json()["error"]
    assert ui.http.post("/api/explain", json={"text": "a" * 10}).status_code == 413
    assert ui.http.post("/api/explain", content=iter([b"{}"])).status_code == 411


def test_bad_labels_and_requests_are_refused_with_their_cause(serve):
    (ui := serve()).ended()
    assert "No file is open" in ui.refused("tasks/refit")
    ui.post("file/confirm")
    for labels, cause in (
        (["one"], "at least two labels"),
        (["Spam", "spam "], "'spam' is listed twice"),
        (["a_b", "a b"], "same name"),
        (["one", "fits no label"], "marks a text that has no label"),
    ):
        assert cause in ui.refused("start", labels=[{"label": label} for label in labels])
    ui.post("start", labels=[{"label": label} for label in NAMES])
    key = ui.get("cards")["example"][0]["key"]
    assert "chosen already" in ui.refused("start", labels=[])
    assert "one label" in ui.refused("examples", labels={key: NAMES})
    assert "the limit is 1,000" in ui.refused("examples", labels={key: ["a" * 1001]})
    assert "not in the file" in ui.refused("examples", labels={"other": []})
    assert "version: " in ui.refused("tasks/rollback", version="last")
    assert ui.work["examples"] == 0


def test_joined_columns_and_a_column_named_like_an_answer_reach_the_download(serve):
    ui, rows = serve(None), [{"subject": "help", "body": text, "confidence": "low"} for text in TRUTH]
    ui.http.post("/api/file?name=mail.jsonl", content="\n".join(map(json.dumps, rows)))
    ui.ended()
    assert ui.run("read", text_columns=["subject", "nothing"])["text_columns"] == []
    assert ui.run("read", text_columns=["subject", "body"])["rows"] == len(rows)
    assert ui.start().get("cards")["example"][0]["text"].endswith(tuple(TRUTH))
    lines = ui.http.get(ui.run("classify", format="jsonl")["link"]).text.splitlines()
    assert [(each["body"], each["confidence"]) for each in map(json.loads, lines)] == [
        (t, "low") for t in TRUTH
    ]
    assert 0 < json.loads(lines[0])["new_confidence"] <= 1
    assert Classifier.load(ui.folder).config.text.columns == ("subject", "body")
    assert ui.http.get(ui.run("trends")["link"]).headers["content-security-policy"].startswith("sandbox;")


def test_the_command_says_why_it_cannot_start(capsys, tmp_path):
    def error(*arguments):
        return Shell(capsys)("ui", *map(str, arguments), status=2).err

    (tmp_path / "notes.txt").write_text("mine")
    assert "holds other files" in error(tmp_path, "--port", 0)
    assert "Cannot read" in error(tmp_path / "new", "--port", 0, tmp_path / "missing.csv")
    assert "is not a setting" in error(tmp_path / "new", "--set", "embeder.name=x", "--port", 0)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Choose another --port" in error(tmp_path / "new", "--port", taken.getsockname()[1])
