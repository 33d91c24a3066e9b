import asyncio
import json
import stat
from dataclasses import replace

import pytest

from tests.sample_data import NEW_TEXTS
from tests.service.running import listening, until
from ucpof import Classifier, Columns, ConfigError, create_app
from ucpof.data.texts import Item
from ucpof.service.log import TrafficLog


@pytest.fixture
async def write(classifier):
    """Logs texts with one answer for all, and waits until they are written."""
    answer = await classifier.classify("my parcel")

    async def run(log, *texts, fitted=classifier.fitted):
        await log.write(list(map(Item, texts)), [answer] * len(texts), fitted, "v1")
        await until(lambda: not log._waiting)

    return run


def rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def test_review_suggest_and_trends_read_what_the_service_logged(ucpof, tmp_path):
    log, texts = tmp_path / "traffic.jsonl", [*NEW_TEXTS[:6], 'two\nlines\u2028"quoted" \x9b']

    async def serve():
        async with listening(create_app("tickets", log=log)) as client:
            assert (await client.post("/v1/classify", json={"texts": ["refused", " "]})).is_client_error
            reply = (await client.post("/v1/classify", json={"texts": texts[:-1]})).json()
            await client.post("/predict", json={"inputs": texts[-1]})
            await until(lambda: log.read_bytes().count(b"\n") == len(texts))
            return reply

    reply = asyncio.run(serve())
    assert [row["text"] for row in rows(log)] == texts
    for row, each in zip(rows(log), reply["predictions"], strict=False):
        assert (row["predicted_label"], row["confidence"]) == (each["label"], each["confidence"])
        assert (row["version"], "neighbors" in row) == (reply["version"], False)
    assert stat.S_IMODE(log.stat().st_mode) == 0o600

    ucpof("review", log, "--classifier", "tickets", "--out", "review.csv")
    ucpof("suggest", "tickets", log, "--out", "suggest.csv")
    for sheet in ("review.csv", "suggest.csv"):
        assert {row["text"] for row in ucpof.read(sheet)} == set(texts)
    assert ucpof("trends", log, "--classifier", "tickets", "--json").json["texts_by_week"] == [len(texts)]


async def test_a_full_log_keeps_its_newest_rows_whoever_writes_them(tmp_path, write):
    path = tmp_path / "log.jsonl"
    path.touch(0o644)
    logs = [TrafficLog(path, 3000) for _ in range(2)]
    for at in range(60):
        await write(logs[at % 2], f"{at} a", f"{at} b")
        assert path.stat().st_size <= 3000
    kept = [row["text"] for row in rows(path)]
    assert len(kept) > 5
    assert kept == [f"{at} {half}" for at in range(60) for half in "ab"][-len(kept) :]
    await write(logs[0], "x" * 5000, "last")
    assert [row["text"] for row in rows(path)][-1] == "last"
    assert path.stat().st_size <= 3000
    assert {stat.S_IMODE(each.stat().st_mode) for each in tmp_path.iterdir()} == {0o600}


async def test_it_goes_on_after_a_cut_line_a_move_and_a_failure(tmp_path, write, caplog):
    log = TrafficLog(path := tmp_path / "log.jsonl", 10_000)
    await write(log, "whole", "cut")
    path.write_bytes(path.read_bytes()[:-20])
    await write(log, "next")
    assert [row["text"] for row in rows(path)] == ["whole", "next"]
    path.rename(tmp_path / "old.jsonl")
    path.mkdir()
    await write(log, "secret")
    await write(log, "secret")
    assert (caplog.text.count("Cannot write the log"), "secret" in caplog.text) == (1, False)
    path.rmdir()
    await write(log, "again")
    assert [row["text"] for row in rows(path)] == ["again"]


async def test_texts_are_logged_in_the_columns_of_the_fit(tmp_path, write, tiny_folder):
    fitted = replace(Classifier.load(tiny_folder).fitted, columns=Columns(("subject", "body")))
    await write(
        TrafficLog(path := tmp_path / "log.jsonl", 10_000), "Late\nwhere\nis it", "one", fitted=fitted
    )
    assert [(row["subject"], row["body"]) for row in rows(path)] == [("Late", "where\nis it"), ("", "one")]


@pytest.mark.parametrize(
    ("name", "message"),
    [("mine.jsonl", "not a log of ucpof's"), ("log.csv", r"end in \.jsonl"), ("none/log.jsonl", "No such")],
)
def test_another_file_is_left_alone(tmp_path, name, message):
    (mine := tmp_path / "mine.jsonl").write_text('{"text": "mine"}')
    mode = mine.stat().st_mode
    with pytest.raises(ConfigError, match=message):
        TrafficLog(tmp_path / name, 1000)
    assert (mine.read_text(), mine.stat().st_mode) == ('{"text": "mine"}', mode)
