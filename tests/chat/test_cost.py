"""What a fit or a job pays is said beforehand, capped, counted, and never paid twice."""

import logging
import re
import stat
from pathlib import Path

import pytest

from tests.chat.world import accuracy, asked, columns, recorded, rows
from tests.llm.backends.servers.stand_in import Reply
from tests.service.running import Running, listening
from ucpof import BackendError, Classifier
from ucpof.model.cache import forget
from ucpof.service.access import Access
from ucpof.service.app import Service
from ucpof.service.limits import Limits
from ucpof.service.reloader import Reloader
from ucpof.system import outage

EXAMPLES, POOL, NEW = rows(0, 90, hard=0.25), rows(1, 200, words=5), rows(2, 100, hard=0.25)
ANSWERS = recorded(EXAMPLES, POOL, NEW)
SURE, DOUBTFUL = "parcel courier delivery", "something abcd something wxyz"


def fit(config, **more):
    return Classifier.fit(*columns(EXAMPLES), unlabelled=columns(POOL)[0], config=config, **more)


def numbers(pattern, text):
    return [
        int(each.replace(",", "")) for each in re.search(pattern.replace("#", r"([\d,]+)"), text).groups()
    ]


async def test_the_forecast_comes_before_the_first_call_and_the_summary_has_the_bill(chat, caplog):
    server, config = chat(ANSWERS)
    replay, said, usage = server.api, [], []

    def api(path, body):
        said.append(caplog.text)
        usage.append((reply := replay(path, body))["usage"])
        return reply

    server.api = api
    with caplog.at_level(logging.INFO, "ucpof.forecast"):
        async with await fit(config) as classifier:
            summary = classifier.summary
    calls, _, tokens = numbers(
        f"to 127.0.0.1:{server.port}, in up to # calls of about # tokens: # tokens", said[0]
    )
    billed = [sum(each[key] for each in usage) for key in ("prompt_tokens", "completion_tokens")]
    assert numbers("model: #. The server billed # input tokens and # output", summary) == [
        len(usage),
        *billed,
    ]
    assert len(usage) <= calls <= 2 * len(usage)
    assert sum(billed) <= tokens <= 6 * sum(billed)


@pytest.mark.parametrize("limit", [5, 40, 150])
async def test_a_fit_makes_do_with_the_calls_that_it_may_make(chat, limit):
    server, config = chat(ANSWERS, fitting__max_calls=limit)
    async with await fit(config) as classifier:
        assert limit / 2 - 1 <= len(server.calls) <= limit
        assert await accuracy(classifier, NEW * 3) > 0.7  # The limit is the fit's alone.


async def test_a_fit_that_was_stopped_resumes_and_a_refit_asks_nothing_again(chat, monkeypatch):
    server, config = chat(ANSWERS, model__connections=1)
    replay = server.api
    server.api = lambda *call: replay(*call) if len(server.calls) <= 120 else Reply({}, 401)
    with pytest.raises(BackendError):
        await fit(config)
    paid = set(asked(server)[:100])
    server.api, server.calls = replay, []
    async with await fit(config) as classifier:
        assert len(asked(server)) > 50
        assert paid.isdisjoint(asked(server))
        server.calls.clear()
        await classifier.refit()
        assert not asked(server)
        monkeypatch.setenv("UCPOF_CACHE", "")  # As on another machine.
        await classifier.refit()
        assert set(asked(server)).isdisjoint(columns(POOL)[0])


async def test_kept_replies_are_private_forget_a_text_and_never_stand_for_another_model(chat, tmp_path):
    server, config = chat(ANSWERS)
    await (await fit(config)).aclose()
    [file] = (tmp_path / "cache").glob("replies*")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    first = asked(server)
    assert len(set(first)) == len(first)
    assert not any(text.encode() in file.read_bytes() for text in first)
    forget([first[0].upper()])
    server.calls.clear()
    await (await fit(config)).aclose()
    assert asked(server) == first[:1]

    replay, server.calls = server.api, []
    server.api = lambda *call: replay(*call) | {"model": "another"}
    await (await fit(config)).aclose()
    assert sorted(asked(server)) == sorted(first)


def test_a_job_at_its_limit_abstains_on_doubtful_texts_and_a_rerun_pays_only_for_those(chat, ucpof):
    server, config = chat(ANSWERS)
    settings = [f"model.url={server.url}", f"embedder.name={config.embedder.name}", "embedder.finetune=false"]
    flags = [part for setting in settings for part in ("--set", setting)]
    fitted = ucpof(
        "fit",
        ucpof.write("few.csv", EXAMPLES),
        "--out",
        "chat",
        "--config",
        "chat",
        "--max-calls",
        99,
        *flags,
    )
    assert "up to 99 calls" in fitted.err
    assert "<- chosen" in ucpof("tune", "chat", "--model-share", "20%").out
    server.calls.clear()
    capped = ucpof("classify", "chat", ucpof.write("new.csv", NEW), "--out", "capped.csv", "--max-calls", 6)
    assert len(server.calls) == 6
    assert "Calls to the language model: 6. The server billed" in capped.out
    ucpof("classify", "chat", "new.csv", "--out", "whole.csv")
    assert len(set(asked(server))) == len(asked(server)) > 10
    for row, whole in zip(ucpof.read("capped.csv"), ucpof.read("whole.csv"), strict=True):
        went_without = row["reflected"] != whole["reflected"]
        assert row["abstention_reason"] == ("unsure" if went_without else whole["abstention_reason"])
    assert Path("capped.csv").read_bytes() != Path("whole.csv").read_bytes()


async def test_a_service_outlasts_its_model_server(chat, tmp_path, monkeypatch):
    server, config = chat(ANSWERS, fast_lane__model_share=0.4)
    async with await Classifier.fit(*columns(EXAMPLES), config=config) as classifier:
        classifier.save(tmp_path / "saved")
    monkeypatch.setattr(outage, "RETRY_SECONDS", 0)
    monkeypatch.setattr(outage, "REST_SECONDS", 0)
    service = Service(Reloader(tmp_path / "saved", {}, 60), Limits(), Access())
    async with listening(service.app) as client:
        running, tokens = Running(client), 0
        for fault in ("503", None, "reset", None):  # It is down as the service starts.
            server.fault = lambda fault=fault: fault
            await service.reloader.ready()
            sure, doubtful = (await running.classify(SURE, DOUBTFUL)).json()["predictions"]
            assert (sure["label"], sure["abstained"]) == ("shipping", False)
            assert doubtful["reflected"] == (not fault)
            assert doubtful["abstention_reason"] == "unsure" or not fault
            tokens += doubtful["tokens"]
        assert await running.metric("ucpof_model_tokens_total") == tokens > 0


async def test_after_a_failure_the_server_is_left_alone_for_a_while_but_an_evaluation_fails(chat):
    server, config = chat(ANSWERS, fast_lane__model_share=0.4, model__retry_seconds=0)
    async with await Classifier.fit(*columns(EXAMPLES), config=config) as classifier:
        server.fault, server.calls = lambda: "503", []
        assert all([(await classifier.classify(DOUBTFUL)).abstained for _ in range(3)])
        assert len(server.calls) == 1
        with pytest.raises(BackendError, match="503"):
            await classifier.evaluate([DOUBTFUL], ["billing"])
