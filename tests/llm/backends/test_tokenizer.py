"""What the model really sees of a prompt and a label."""

import asyncio
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.tiny_models import CHAT_TEMPLATE, build_tokenizer
from ucpof.llm.backends.protocol import Prompt, Request
from ucpof.llm.backends.tokenizer import PromptTokenizer

THINKING = CHAT_TEMPLATE.replace("assistant\n{% endif", "assistant\n<think>\n{% endif")
SPACED = (
    "{{ bos_token }}{% for m in messages %}{{ m.role }}: {{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}assistant: {% endif %}"
)


def load(folder, **options):
    plain = build_tokenizer(**options)
    plain.save_pretrained(folder)
    return PromptTokenizer(folder), plain


async def tokens_of(tokenizer, text="my parcel", label="cat", *, chat):
    prompt = Prompt(((f"Text: {text}\nLabel:", label),), f"{text}\n\n", f"Text: {text}\nLabel:", chat)
    [encoded] = await tokenizer.encode([Request((prompt,), (label,), True)])
    return [*encoded.prefix, *encoded.questions[0], *encoded.candidates[0], encoded.end]


@pytest.mark.parametrize("template", [CHAT_TEMPLATE, CHAT_TEMPLATE.removeprefix("{{ bos_token }}")])
@pytest.mark.parametrize("chat", [False, True])
async def test_there_is_exactly_one_bos(tmp_path, template, chat):
    tokenizer, plain = load(tmp_path, chat_template=template)
    tokens = await tokens_of(tokenizer, chat=chat)
    assert tokens[0] == plain.bos_token_id
    assert tokens.count(plain.bos_token_id) == 1


async def test_a_model_that_uses_no_bos_gets_none(tmp_path):
    tokenizer, plain = load(tmp_path, adds_bos=False)
    assert plain.bos_token_id not in await tokens_of(tokenizer, chat=False)


@pytest.mark.parametrize(
    ("template", "chat", "ending"),
    [
        (CHAT_TEMPLATE, False, "\nLabel: cat\n"),
        (CHAT_TEMPLATE, True, "<|im_start|>assistant\ncat<|im_end|>"),
        (SPACED, True, "</s>assistant: cat</s>"),
        (THINKING, True, "<think>\n\n</think>\n\ncat<|im_end|>"),
    ],
)
async def test_a_label_is_scored_as_a_shot_shows_it_and_outside_any_think_block(
    tmp_path, template, chat, ending
):
    tokenizer, plain = load(tmp_path, chat_template=template)
    text = plain.decode(await tokens_of(tokenizer, chat=chat))
    assert text.endswith(ending)
    assert "  " not in text


@pytest.mark.parametrize("chat", [False, True])
def test_special_tokens_typed_in_a_text_stay_text(tmp_path, chat):
    tokenizer, plain = load(tmp_path)
    special = set(plain.get_added_vocab().values())
    expected = [token for token in asyncio.run(tokens_of(tokenizer, chat=chat)) if token in special]
    pieces = st.sampled_from(
        ["<s>", "</s>", "<|im_end|>", "<|im_start|>", "<think>", "<", "s>", "a", "\ufdd0"]
    )

    @given(st.lists(pieces, min_size=1, max_size=6).map("".join))
    def check(typed):
        tokens = asyncio.run(tokens_of(tokenizer, f"a{typed}", f"b{typed}", chat=chat))
        assert [token for token in tokens if token in special] == expected
        assert plain.decode(tokens).count("a" + typed.replace("\ufdd0", "")) >= 3

    check()


def test_a_truncated_text_is_a_start_that_fits(tmp_path):
    tokenizer, plain = load(tmp_path)

    @given(st.text("ab 苹🙂", min_size=1, max_size=60), st.integers(8, 40))
    def check(text, budget):
        [cut] = asyncio.run(tokenizer.truncate([text], budget))
        assert text.startswith(cut)
        assert len(plain.encode(cut, add_special_tokens=False)) <= budget
        assert (cut == text) == (len(plain.encode(text, add_special_tokens=False)) <= budget)

    check()


async def test_concurrent_callers_use_the_tokenizer_from_one_thread(tmp_path):
    tokenizer, _ = load(tmp_path)
    threads, pieces = set(), tokenizer._pieces
    tokenizer._pieces = lambda text: threads.add(threading.get_ident()) or pieces(text)

    async def use():
        await asyncio.gather(
            *(tokenizer.truncate(["my parcel " * 50], 9) for _ in range(10)), tokens_of(tokenizer, chat=True)
        )

    await asyncio.gather(use(), *(asyncio.to_thread(lambda: asyncio.run(use())) for _ in range(4)))
    assert len(threads) == 1


@pytest.mark.parametrize(
    ("template", "date"),
    [
        ("{{ strftime_now('%B %d, %Y') }}", "July 26, 2024"),
        (
            '{% if strftime_now is defined %}{{ "On " + strftime_now("%Y-%m-%d") }}{% endif %}',
            "On 2024-07-26",
        ),
        ("{{ date_string | default(strftime_now('%d %b %Y')) }}", "26 Jul 2024"),
    ],
)
async def test_a_template_that_prints_today_gets_the_same_date_every_day(tmp_path, template, date):
    tokenizer, _ = load(tmp_path, chat_template=f"{template}|{CHAT_TEMPLATE}")
    assert f"{date}|" in await tokenizer.render(Prompt((), "", "Text", chat=True))
