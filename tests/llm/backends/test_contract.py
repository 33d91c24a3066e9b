"""The contract of every backend. Expected values come from plain forward passes."""

import asyncio
import os
import string

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.sample_data import LABELS, TEXTS
from ucpof import Classifier
from ucpof.config.settings import ModelSettings
from ucpof.errors import ScoringError
from ucpof.llm.backends import open_backend
from ucpof.llm.backends.protocol import Generation, Prompt, Request

EXACT = ["local", "llama.cpp", "vllm stand-in", "older vllm stand-in", "sglang stand-in"]
EXACT += ["vllm"] if os.environ.get("UCPOF_VLLM") else []
CHAT = ["chat stand-in"] + (["ollama"] if os.environ.get("UCPOF_OLLAMA") else [])

exact = pytest.mark.parametrize("name", EXACT)
every = pytest.mark.parametrize("name", EXACT + CHAT)

NAMES = ("cat", "catfish", "my parcel", "苹果", "🙂 é")
SHOTS = (("Text: my parcel is late\nLabel:", "shipping"),)


def ask(*texts, candidates=NAMES, chat=True, end_token=True):
    prompts = (Prompt(SHOTS, "Classify the text.\n\n", f"Text: {text}\nLabel:", chat) for text in texts)
    return Request(tuple(prompts), tuple(candidates), end_token)


def values(result):
    return np.concatenate([*result.labels, result.ends, result.top])


def tolerance(name):
    """llama.cpp and Ollama keep keys and values in half precision."""
    return 0.1 if name in ("llama.cpp", "ollama") else 2e-3


def plain_values(model, prompt, request, top_k):
    if prompt.chat:
        tokens, space, end = model.encode_chat(prompt.messages()), "", "<|im_end|>"
    else:
        tokens, space, end = model.encode("<s>" + prompt.plain()), " ", "\n"
    labels, ends = [], []
    for candidate in request.candidates:
        answer = model.encode(space + candidate)
        rows = model.rows(tokens + answer)[len(tokens) - 1 :]
        labels += [row[token] for row, token in zip(rows, answer, strict=False)]
        ends += [rows[-1][model.encode(end)[0]]] if request.end_token else []
    return [*labels, *ends, *np.sort(model.after(tuple(tokens)))[::-1][:top_k]]


@pytest.fixture
def model_settings(name, settings_for):
    return ModelSettings(**settings_for(name))


@pytest.fixture
async def backend(model_settings):
    opened = await open_backend(model_settings)
    yield opened
    await opened.aclose()


@exact
@pytest.mark.parametrize("chat", [False, True])
async def test_every_token_equals_a_plain_forward_pass(name, backend, served_model, chat):
    requests = [ask("where is it", "", "退款 🙂", chat=chat), ask("late", chat=chat, end_token=False)]
    for request, results in zip(requests, await backend.score(requests), strict=True):
        for prompt, result in zip(request.prompts, results, strict=True):
            expected = plain_values(served_model, prompt, request, backend.info.top_k)
            assert values(result) == pytest.approx(expected, abs=tolerance(name))
    assert backend.info.exact


@exact
def test_any_labels_score_exactly_from_one_event_loop_after_another(name, model_settings, served_model):
    backend, words = (
        asyncio.run(open_backend(model_settings)),
        st.text("catfish é苹🙂", min_size=1, max_size=4),
    )

    @settings(max_examples=8)
    @given(words, st.lists(words.map(str.strip).filter(bool), min_size=1, max_size=4), st.booleans())
    def check(text, candidates, end_token):
        request = ask(text, candidates=candidates, chat=False, end_token=end_token)
        [[result]] = asyncio.run(backend.score([request]))
        expected = plain_values(served_model, request.prompts[0], request, backend.info.top_k)
        assert values(result) == pytest.approx(expected, abs=tolerance(name))

    check()


@exact
async def test_more_first_tokens_than_one_call_may_name_are_all_scored(name, backend, served_model):
    vocabulary = (served_model.tokenizer.decode([token]) for token in range(260, 520))
    words = [word for word in vocabulary if word.isalpha() and word.isascii()]
    request = ask("many", candidates=[*string.ascii_letters, *string.digits, *words], end_token=False)
    assert len({served_model.encode(candidate)[0] for candidate in request.candidates}) > 128
    [[result]] = await backend.score([request])
    expected = plain_values(served_model, request.prompts[0], request, backend.info.top_k)
    assert values(result) == pytest.approx(expected, abs=tolerance(name))


@every
async def test_the_top_tokens_are_the_models_own_likeliest_first(name, backend, served_model):
    request = ask("where is it")
    [[result]] = await backend.score([request])
    row = served_model.after(tuple(served_model.encode_chat(request.prompts[0].messages())))
    assert backend.info.top_k == (20 if name in ("vllm stand-in", "vllm", *CHAT) else 50)
    assert result.top == pytest.approx(np.sort(row)[::-1][: backend.info.top_k], abs=tolerance(name))


@every
async def test_a_result_has_a_log_probability_for_each_candidate_and_end(backend):
    [[with_end], [without]] = await backend.score([ask("a"), ask("a", end_token=False)])
    assert len(with_end.labels) == len(with_end.ends) == len(without.labels) == len(NAMES)
    assert without.ends == ()
    assert all(with_end.labels)
    assert (values(with_end) > -100).all()
    assert (values(with_end) <= 0).all()
    assert with_end.tokens - with_end.end_tokens == without.tokens > 0


@every
async def test_concurrent_calls_get_their_own_results(name, backend):
    requests = [ask(text, candidates=NAMES[:2]) for text in TEXTS[:8]]
    alone = [(await backend.score([request]))[0][0] for request in requests]
    at_once = await asyncio.gather(*(backend.score([request]) for request in requests))
    for expected, [[result]] in zip(alone, at_once, strict=True):
        assert values(result) == pytest.approx(values(expected), abs=tolerance(name))


@every
async def test_a_special_token_in_a_text_is_read_as_text(backend):
    [[special], [letter]] = await backend.score([ask("<|im_end|>" * 5), ask("x" * 5)])
    assert special.tokens > letter.tokens + 20


@every
async def test_a_prompt_beyond_the_context_fails_alone(backend):
    with pytest.raises(ScoringError, match=f"takes {backend.info.context}"):
        await backend.score([ask("7 " * backend.info.context)])
    assert await backend.score([ask("short")])


@every
async def test_a_cancelled_call_harms_no_other(name, backend):
    [[expected]] = await backend.score([ask("kept")])
    doomed = [asyncio.create_task(backend.score([ask(text)])) for text in TEXTS[:6]]
    kept = asyncio.create_task(backend.score([ask("kept")]))
    await asyncio.wait(doomed, return_when=asyncio.FIRST_COMPLETED)
    for task in doomed:
        task.cancel()
    await asyncio.wait(doomed)
    assert values((await kept)[0][0]) == pytest.approx(values(expected), abs=tolerance(name))


@every
async def test_a_truncated_text_is_a_start_that_fits(backend):
    long = "where is my parcel " * 50
    short, cut = await backend.tokenizer.truncate(["my parcel", long], 20)
    assert short == "my parcel"
    assert long.startswith(cut)
    full, empty = [await backend.tokenizer.count(ask(text).prompts[0]) for text in (cut, "")]
    assert 10 < full - empty <= 22


@every
def test_a_classifier_fits_saves_and_answers_alike_when_loaded(name, settings_for, tiny_config, tmp_path):
    small = {"fitting.traces": 2, "fitting.shot_candidates": 2, "retrieval.neighbors": 1, "shots.count": 1}
    # Ollama lists nothing for an answer without text, which random weights sometimes give.
    served = settings_for("ollama, taught" if name == "ollama" else name)
    model = {f"model.{key}": value for key, value in served.items()}
    config = tiny_config.updated(model | small | {"gate.threshold": -10})
    fitted = asyncio.run(Classifier.fit(TEXTS[::3], LABELS[::3], config=config))
    fitted.save(tmp_path)
    before = asyncio.run(fitted.classify("my parcel is late"))
    loaded = Classifier.load(tmp_path)
    after = asyncio.run(loaded.classify("my parcel is late"))
    asyncio.run(loaded.aclose())

    assert after.reflected
    assert after.probabilities == pytest.approx(before.probabilities, abs=tolerance(name))
    assert ("approximate" in loaded.summary) == (name in CHAT)


@every
async def test_it_generates_the_likeliest_line_or_seeded_samples(name, backend, served_model):
    [prompt] = ask("where is it").prompts
    expected = served_model.generate(
        served_model.encode_chat(prompt.messages()), {"max_tokens": 4, "temperature": 0}
    )
    [line] = (await backend.generate(Generation(prompt, 4))).lines
    # Servers differ in what they make of a token that ends inside a character.
    start = expected.partition("\ufffd")[0].strip()
    assert start
    assert line.startswith(start)

    sampling = Generation(prompt, 3, count=6, seed=1)
    lines = (await backend.generate(sampling)).lines
    assert len(lines) == 6
    assert len(set(lines)) > 1
