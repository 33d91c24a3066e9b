"""Label scores from a chat answer's runners-up, against sums worked out by hand."""

import math

import pytest

from ucpof.llm.backends.servers.top_logprobs import Step, estimate


def step(listed):
    """The first token is the one that was generated."""
    entries = [(t if isinstance(t, bytes) else t.encode(), math.log(p)) for t, p in listed.items()]
    return Step(*entries[0], tuple(entries))


def probabilities(names, *steps, finished=True):
    return [math.exp(value) for value in estimate(names, [step(listed) for listed in steps], finished)]


def test_variants_of_a_label_add_up_and_an_unlisted_one_gets_the_least_listed():
    listed = {"billing": 0.6, "Billing": 0.2, "ship": 0.1, "the": 0.01}
    assert probabilities(["billing", "shipping", "login"], listed) == pytest.approx([0.81, 0.11, 0.01])


def test_labels_with_the_same_first_token_part_at_the_second():
    steps = {"card": 0.8, "x": 0.01}, {" arrival": 0.5, " fee": 0.25, "s": 0.05}
    expected = [0.8 * (0.5 + 0.05), 0.8 * (0.25 + 0.05), 0.8 * 0.05]
    assert probabilities(["card arrival", "card_fee", "card lost"], *steps) == pytest.approx(expected)


def test_a_label_that_begins_another_needs_its_word_to_end():
    steps = {"cat": 0.9, "x": 0.01}, {"fish": 0.7, ".": 0.2, "x": 0.01}
    assert probabilities(["cat", "catfish"], *steps) == pytest.approx(
        [0.9 * (0.2 + 0.01), 0.9 * (0.7 + 0.01)]
    )


def test_markup_before_the_label_is_skipped():
    steps = {"**": 0.5, "no": 0.3, "x": 0.01}, {"yes": 0.8, "no": 0.1, "x": 0.02}
    assert probabilities(["yes", "no"], *steps) == pytest.approx([0.5 * 0.82, 0.3 + 0.5 * 0.12])


def test_a_token_may_end_inside_a_character():
    apple, face = "苹".encode(), "🙂".encode()
    steps = {apple[:2]: 0.7, face[:3]: 0.2, "x": 0.01}, {apple[2:]: 0.9, "x": 0.01}
    assert probabilities(["苹", "🙂"], *steps) == pytest.approx([0.7 * 0.91, 0.21])


def test_an_answer_that_was_cut_off_counts_for_the_label_that_it_begins():
    listed = {"ship": 0.9, "x": 0.01}
    assert probabilities(["shipping"], listed, finished=False) == pytest.approx([0.91])
    assert probabilities(["shipping"], listed, finished=True) == pytest.approx([0.01])
