"""The local engine against plain forward passes."""

import asyncio
import gc
import threading
import weakref
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoConfig, AutoModelForCausalLM

from tests.tiny_models import save_language_model
from ucpof.config.settings import ModelSettings
from ucpof.errors import BackendError, ScoringError
from ucpof.llm.backends.local import attention
from ucpof.llm.backends.local.engine import LocalEngine
from ucpof.llm.backends.local.loading import TREE_MODELS
from ucpof.llm.backends.local.runners import PathRunner, TreeRunner, sample_lines
from ucpof.llm.backends.protocol import Generation, Prompt, Request

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]
_LONG_ROPE = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [8.0] * 4}
KINDS = {kind: (kind, {}) for kind in TREE_MODELS} | {
    "mistral-sliding": ("mistral", {"sliding_window": 5}),
    "qwen2-sliding": ("qwen2", {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1}),
    "phi3-sliding": ("phi3", {"sliding_window": 5}),
    "phi3-longrope": ("phi3", {"rope_parameters": _LONG_ROPE, "original_max_position_embeddings": 64}),
    "llama-dynamic": ("llama", {"rope_parameters": {"rope_type": "dynamic", "factor": 4.0}}),
    # A low cap and a large scale, so that leaving the cap out shows.
    "gemma2": ("gemma2", {"sliding_window": 5, "attn_logit_softcapping": 2.0, "query_pre_attn_scalar": 1}),
    "gemma3_text": (
        "gemma3_text",
        {"sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]},
    ),
    "qwen3_moe": ("qwen3_moe", {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}),
    "gpt_neox": ("gpt_neox", {}),
}
SLOW_PATH = ("gpt_neox",)


def with_vision(folder):
    """Gemma 3's larger models hold the language model beside a vision tower."""
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    text = AutoConfig.from_pretrained(folder).to_dict()
    config = AutoConfig.for_model("gemma3", text_config=text, vision_config=vision, initializer_range=0.2)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder


words = st.lists(
    st.sampled_from(["cat", "fish", "catfish", "my parcel", "refund", "苹果", "橘子", "🙂", "x"]),
    min_size=1,
    max_size=5,
)
phrases = words.map(" ".join)


@st.composite
def requests(draw):
    history = tuple(draw(st.lists(st.tuples(phrases, phrases), max_size=2)))
    preamble, chat = draw(st.sampled_from(["", "Classify the text.\n\n"])), draw(st.booleans())
    questions = draw(st.lists(phrases, min_size=1, max_size=3))
    prompts = tuple(Prompt(history, preamble, f"Text: {question}\nLabel:", chat) for question in questions)
    return Request(
        prompts, tuple(draw(st.lists(phrases, min_size=1, max_size=3, unique=True))), draw(st.booleans())
    )


def ask(text, candidates=("cat", "catfish", "my parcel")):
    prompt = Prompt((("Text: refund\nLabel:", "cat"),), "", f"Text: {text}\nLabel:", False)
    return Request((prompt,), candidates, True)


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    @cache
    def save(name):
        kind, changes = KINDS["gemma3_text" if name == "gemma3" else name]
        folder = save_language_model(tmp_path_factory.mktemp(name), kind, **changes)
        return with_vision(folder) if name == "gemma3" else folder

    return save


def engine_for(folder, **changes):
    return LocalEngine(ModelSettings(**{"name": folder, "precision": "float32", "device": "cpu"} | changes))


async def assert_equals_plain_passes(engine, plain, batch):
    for encoded, results in zip(await engine.tokenizer.encode(batch), await engine.score(batch), strict=True):
        for question, result in zip(encoded.questions, results, strict=True):
            prompt = encoded.prefix + question
            for at, candidate in enumerate(encoded.candidates):
                with torch.no_grad():
                    logits = plain(torch.tensor([prompt + candidate], device=plain.device)).logits
                table = logits[0, len(prompt) - 1 :].log_softmax(-1).cpu().numpy()
                expected = [table[depth, token] for depth, token in enumerate(candidate)]
                assert result.labels[at] == pytest.approx(expected, abs=1e-4)
                if encoded.end is not None:
                    assert result.ends[at] == pytest.approx(table[-1, encoded.end], abs=1e-4)
            assert result.top == pytest.approx(np.sort(table[0])[::-1][:50], abs=1e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", [name for name in KINDS if name != "phi3-longrope"])
def test_packed_requests_equal_plain_forward_passes(folder_of, name, device):
    plain = (
        AutoModelForCausalLM.from_pretrained(folder_of(name), attn_implementation="eager").to(device).eval()
    )
    engines = [engine_for(folder_of(name), device=device, batch_tokens=size) for size in (23, 512)]
    assert isinstance(engines[0]._runners().for_length(2048), PathRunner if name in SLOW_PATH else TreeRunner)

    @settings(max_examples=15 if name in ("llama", "qwen2", "gpt2", "mistral-sliding") else 4)
    @given(st.lists(requests(), min_size=1, max_size=3), st.sampled_from(engines))
    def check(batch, engine):
        asyncio.run(assert_equals_plain_passes(engine, plain, batch))

    check()


async def test_concurrent_callers_share_passes_and_score_as_alone(folder_of):
    engine, batch = engine_for(folder_of("llama")), [ask(f"my parcel {n}") for n in range(12)]
    alone = [(await engine.score([request]))[0][0] for request in batch]
    passes, release, encode, encoded = [], threading.Event(), engine._batcher.submit, []

    async def submit(tries):
        encoded.append(tries)
        if len(encoded) == len(batch):
            asyncio.get_running_loop().call_soon(release.set)
        return await encode(tries)

    engine._batcher.submit = submit
    engine._runners().model.register_forward_pre_hook(lambda *_: passes.append(release.wait(60)))
    together = await asyncio.gather(*(engine.score([request]) for request in batch))

    assert len(passes) <= 3
    for one, [(other,)] in zip(alone, together, strict=True):
        assert np.concatenate(other.labels) == pytest.approx(np.concatenate(one.labels), abs=1e-4)


async def test_tokens_count_the_rows_that_ran_and_the_head_sees_only_rows_that_are_read(folder_of):
    engine = engine_for(folder_of("llama"))
    await engine.score([ask("warm the prefix")])
    rows, head_rows, threads = [], [], set()
    model = engine._runners().model
    model.get_input_embeddings().register_forward_pre_hook(lambda _, inputs: rows.append(inputs[0].numel()))
    model.lm_head.register_forward_pre_hook(lambda _, inputs: head_rows.append(inputs[0].shape[1]))
    model.register_forward_pre_hook(lambda *_: threads.add(threading.get_ident()))

    request = ask("my parcel has not arrived", ("cat", "cat fish"))
    [(result,)] = await engine.score([request])

    [encoded] = await engine.tokenizer.encode([request])
    assert rows == [result.tokens] == [len(encoded.questions[0]) + len(encoded.candidates[1])]
    assert head_rows == [1 + len(encoded.candidates[1])]
    assert threading.get_ident() not in threads


def fail_above(engine, most, error):
    def hook(_, inputs):
        if inputs[0].numel() > most:
            raise error

    engine._runners().model.get_input_embeddings().register_forward_pre_hook(hook)


@pytest.mark.parametrize("error", [torch.cuda.OutOfMemoryError(), RuntimeError("MPS backend out of memory")])
async def test_out_of_memory_splits_the_pass_and_changes_no_value(folder_of, error, caplog):
    engine = engine_for(folder_of("llama"))
    fail_above(engine, 7, error)
    plain = AutoModelForCausalLM.from_pretrained(folder_of("llama")).eval()
    await assert_equals_plain_passes(engine, plain, [ask("my parcel"), ask("refund of the fee")])
    assert "Out of memory" in caplog.text


async def test_a_model_that_cannot_run_one_token_gives_a_named_error(folder_of):
    engine = engine_for(folder_of("llama"))
    fail_above(engine, 0, MemoryError())
    with pytest.raises(ScoringError, match="ran out of memory"):
        await engine.score([ask("cat")])


async def test_nan_never_becomes_a_score(folder_of):
    engine = engine_for(folder_of("llama"))
    engine._runners().model.lm_head.register_forward_hook(lambda _, __, output: output * torch.nan)
    with pytest.raises(ScoringError, match="NaN"):
        await engine.score([ask("cat")])


async def test_a_prompt_past_the_context_is_refused(folder_of):
    with pytest.raises(ScoringError, match="the model takes 2048"):
        await engine_for(folder_of("gpt2")).score([ask("x " * 3000)])


def test_a_missing_or_foreign_model_is_named(tmp_path, tiny_config):
    with pytest.raises(BackendError, match=r"nowhere.* does not exist"):
        engine_for(str(tmp_path / "nowhere"))
    with pytest.raises(BackendError, match="No model could be loaded"):
        engine_for(str(tmp_path))
    with pytest.raises(BackendError, match="not a whole causal language model"):
        engine_for(tiny_config.embedder.name)


async def test_bfloat16_stays_near_float32(folder_of):
    [(full,)], [(half,)] = [
        await engine_for(folder_of("llama"), precision=precision).score([ask("my parcel")])
        for precision in ("float32", "bfloat16")
    ]
    assert half.labels != full.labels
    assert np.concatenate(half.labels) == pytest.approx(np.concatenate(full.labels), abs=0.2)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["llama", "gpt2", "mistral-sliding", "gemma2"])
async def test_generation_equals_sampling_from_plain_forward_passes(folder_of, name, device):
    engine, [prompt] = engine_for(folder_of(name), device=device), ask("my parcel").prompts
    plain = AutoModelForCausalLM.from_pretrained(folder_of(name), attn_implementation="eager").eval()
    start = await engine.tokenizer.ids(prompt)
    stops = {*await engine.tokenizer.line_ends(), *range(0, 520, 5)}  # So that lines end at different steps.

    def expected(count, generator):
        lines = going = [[] for _ in range(count)]
        while going:
            with torch.no_grad():
                logits = plain(torch.tensor([[*start, *line] for line in going])).logits[:, -1]
            if not going[0]:
                logits[:, list(stops)] = -torch.inf
            drawn = (
                torch.multinomial(logits.softmax(-1), 1, generator=generator)
                if generator
                else logits.argmax(-1)
            )
            for line, token in zip(going, drawn.flatten().tolist(), strict=True):
                line.append(token)
            going = [line for line in going if line[-1] not in stops and len(line) < 8]
        return lines

    sampled = sample_lines(engine._runners().model, start, 6, 8, stops, 3)
    assert sampled == expected(6, torch.Generator().manual_seed(3))
    assert len(set(map(len, sampled))) > 1
    assert sample_lines(engine._runners().model, start, 1, 8, stops, None) == expected(1, None)
    assert len((await engine.generate(Generation(prompt, 4, 30, seed=0))).lines) == 30
    await assert_equals_plain_passes(engine, plain, [ask("and scores afterwards")])


async def test_a_growing_conversation_runs_only_its_new_turn_and_scores_as_plain_passes(folder_of):
    engine, plain = engine_for(folder_of("llama")), AutoModelForCausalLM.from_pretrained(folder_of("llama"))
    ran, costs = [], []
    engine._runners().model.register_forward_pre_hook(
        lambda _, __, options: ran.append(options["input_ids"].numel()), with_kwargs=True
    )
    for turns in range(1, 6):
        prompt = Prompt((("Text: refund\nLabel:", "cat"),) * turns, "", "Text: x\nLabel:", False)
        ran.clear()
        await assert_equals_plain_passes(engine, plain, [Request((prompt,), ("cat", "fish"), True)])
        costs.append(sum(ran))
    assert len(set(costs[1:])) == 1


async def test_long_rope_takes_the_tree_mask_within_its_original_context_and_is_exact_beyond(folder_of):
    engine = engine_for(folder_of("phi3-longrope"))
    plain = AutoModelForCausalLM.from_pretrained(folder_of("phi3-longrope"), attn_implementation="eager")
    batch = [ask("cat"), ask("7 " * 60), ask("fish")]
    await assert_equals_plain_passes(engine, plain, batch)
    [short], [long], _ = await engine.score(batch)
    [question] = (await engine.tokenizer.encode(batch[1:2]))[0].questions
    assert short.tokens < 20
    assert long.tokens > 2 * len(question)


@pytest.mark.parametrize("fault", ["dropped on the way", "never attended"])
async def test_a_model_that_loses_the_tree_mask_gives_no_score(folder_of, fault):
    engine = engine_for(folder_of("gpt2"))
    model = engine._runners().model
    if fault == "never attended":
        model.set_attn_implementation("sdpa")
    else:
        model.transformer.register_forward_pre_hook(
            lambda _, args, options: (args, options | {"tree_pass": None}), with_kwargs=True
        )
    with pytest.raises(BackendError, match="does not pass the tree mask"):
        await engine.score([ask("cat")])


@pytest.mark.parametrize("in_a_cycle", [False, True])
async def test_closing_frees_the_weights_and_a_late_call_still_gets_its_answer(folder_of, in_a_cycle):
    engine = engine_for(folder_of("llama"))
    before = await engine.score([ask("cat")])
    model = engine._runners().model
    model.cycle = [model] if in_a_cycle else None
    weights = [weakref.ref(weight) for weight in model.parameters()]
    del model
    gc.disable()
    try:
        await engine.aclose()
        assert [weight() is None for weight in weights] == [True] * len(weights)
    finally:
        gc.enable()
    assert await engine.score([ask("cat")]) == before


def test_cudnn_attention_is_off_only_while_a_cuda_pass_runs():
    before = torch.backends.cuda.cudnn_sdp_enabled()
    with attention.attention_kernels(torch.device("cuda")):
        assert not torch.backends.cuda.cudnn_sdp_enabled()
        assert torch.backends.cuda.mem_efficient_sdp_enabled()
    assert torch.backends.cuda.cudnn_sdp_enabled() == before


def test_attention_on_mps_gets_no_strided_view(monkeypatch):
    class OnMps(torch.Tensor):
        device = torch.device("mps")

    view = torch.zeros(1, 3, 2, 4).transpose(1, 2).as_subclass(OnMps)
    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", lambda *args, **_: args[:3])
    assert all(tensor.is_contiguous() for tensor in attention._attend(view, view, view, None, None, None))
