"""What the report and the metrics say of answers that are written down here."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.metrics import confusion_matrix

from tests.changes import with_policy
from tests.evaluation.page import Page
from ucpof import NO_LABEL, Prediction
from ucpof.evaluation.automation import automation, supported_bounds
from ucpof.evaluation.metrics import ResultArrays, compute_metrics
from ucpof.evaluation.report import write_report
from ucpof.evaluation.report.charts import Charts
from ucpof.evaluation.report.overview import MAX_MATRIX_LABELS, Matrix
from ucpof.evaluation.results import Lengths, Results, RowResult
from ucpof.llm.gate import NEVER
from ucpof.training.saving import read_folder


def row(truth, answer, confidence=0.9, *, abstained=False, uncertainty=None, **more):
    probabilities = {answer: confidence, "other": 1 - confidence}
    prediction = Prediction(
        answer, confidence, probabilities, uncertainty, False, answer, (), abstained, False, 0
    )
    lengths = None if uncertainty is None else Lengths(1, 1, 1, 1)
    return RowResult("", truth, prediction, prediction, prediction, (), lengths, **{"fresh": True} | more)


def results(rows, labels=("a", "b"), **more):
    return Results(labels, tuple(replace(each, text=f"text {at}") for at, each in enumerate(rows)), **more)


def ranked(wrong):
    """The most confident first."""
    confidences = np.linspace(0.999, 0.9, len(wrong)).tolist()
    return results([row("ab"[int(bad)], "a", sure) for bad, sure in zip(wrong, confidences, strict=True)])


def coverage(answers, max_error):
    return {each.max_error: each.coverage for each in supported_bounds(answers)}.get(max_error, 0)


@pytest.fixture(scope="module")
def fitted(tiny_folder):
    return read_folder(tiny_folder)


@given(st.lists(st.tuples(st.booleans(), st.sampled_from([0.5, 0.6, 0.9, 1.0]), st.booleans()), min_size=1))
def test_each_share_is_what_its_threshold_would_accept(rows):
    answers = results([row("ab"[bad], "a", sure, out_of_scope=outside) for bad, sure, outside in rows])
    for each in automation(answers):
        accepted = [bad for bad, sure, outside in rows if sure >= each.min_confidence and not outside]
        assert (each.texts, each.errors, each.coverage) == (
            len(accepted),
            sum(accepted),
            len(accepted) / len(rows),
        )
        assert each.error_interval == pytest.approx(
            binomtest(sum(accepted), len(accepted)).proportion_ci(method="wilson")
        )


def test_a_bound_takes_enough_different_texts_that_are_new_to_the_classifier():
    """Without an error, the evidence is about 1 / (0.05·(n + 1)·0.95^n), which passes 10 at 71."""
    enough = ranked([False] * 71)
    assert (coverage(enough, 0.05), coverage(ranked([False] * 70), 0.05)) == (1, 0)
    copies = tuple(replace(each, text="the same") for each in enough.rows)
    met = (replace(enough.rows[0], fresh=False), *enough.rows[1:])
    for weaker in (replace(enough, rows=copies), replace(enough, rows=met), replace(enough, overlap=1)):
        assert coverage(weaker, 0.05) == 0


def test_a_bound_that_is_false_is_claimed_in_at_most_a_tenth_of_the_samples():
    generator = np.random.default_rng(0)
    claims = [coverage(ranked(generator.random(150) < 0.105), 0.1) > 0 for _ in range(100)]
    assert np.mean(claims) <= 0.1
    assert coverage(ranked(generator.random(150) < 0.02), 0.1) == 1


def test_where_texts_fit_no_label_abstaining_is_that_answer(fitted, tmp_path):
    caught, missed = row(NO_LABEL, NO_LABEL, 0.99, abstained=True, out_of_scope=True), row(NO_LABEL, "a", 0.6)
    labelled = [row("a", "a"), row("b", "b", 0.7, abstained=True)]
    found = compute_metrics(answers := results([*labelled, caught, missed]))
    assert (found.accuracy, found.in_scope_accuracy, found.accepted_error) == (0.5, 0.5, 0.5)
    assert {each.label: each.precision for each in found.labels} == {"a": 0.5, "b": None, NO_LABEL: 0.5}
    assert (found.out_of_scope_texts, found.out_of_scope_recall, found.out_of_scope_auroc) == (2, 0.5, 1)
    assert found.ece == pytest.approx((0.1 + 0.3 + 0.01 + 0.6) / 4)
    assert (answers.confident_mistakes(), found.automation[-1].coverage) == ([1, 3], 0.75)
    assert compute_metrics(results(labelled)).accuracy == 1

    for rows in ([caught], [caught, missed]):
        write_report(tmp_path / "report.html", "", results(rows), fitted)
        assert f"fit no label1 of {len(rows)}" in Page(tmp_path / "report.html").text


@given(st.integers(0, 10_000), st.booleans(), st.booleans())
def test_the_metrics_are_scikit_learns_on_all_rows(seed, some_fit_none, class_was_learnt):
    generator, classes = np.random.default_rng(seed), np.array([NO_LABEL, "a", "b", "c"], object)
    truth = np.append(classes, generator.choice(classes, 36))
    truth = truth if some_fit_none else truth[truth != NO_LABEL]
    probabilities = generator.dirichlet(np.full(4, 0.5), len(truth)) * [class_was_learnt, 1, 1, 1]
    probabilities /= probabilities.sum(1, keepdims=True)
    guesses, confidence = classes[probabilities.argmax(1)], probabilities.max(1)
    abstained, rows = (guesses == NO_LABEL) | (confidence < 0.55), []
    for true, guess, sure, out, own in zip(truth, guesses, confidence, abstained, probabilities, strict=True):
        each = row(true, guess, sure, abstained=out)
        known = {label: p for label, p in zip(classes, own, strict=True) if p}
        rows.append(replace(each, prediction=replace(each.prediction, probabilities=known)))
    found = compute_metrics(answers := results(rows, ("a", "b", "c")))

    said = np.where(abstained & some_fit_none, NO_LABEL, guesses)
    assert found.accuracy == pytest.approx(metrics.accuracy_score(truth, said))
    assert found.macro_f1 == pytest.approx(metrics.f1_score(truth, said, average="macro"))
    assert found.brier == pytest.approx(metrics.brier_score_loss(truth, probabilities, labels=classes))
    by_label = metrics.classification_report(truth, said, output_dict=True, zero_division=np.nan)
    for each in found.labels:
        figures = np.array([each.precision, each.recall, each.f1, each.texts], float)
        assert figures == pytest.approx(list(by_label.pop(each.label).values()), nan_ok=True)
    assert by_label.keys().isdisjoint(classes)
    matrix = Matrix.of(ResultArrays.of(answers))
    assert matrix.counts == confusion_matrix(truth, said, labels=matrix.labels).tolist()
    assert np.sum(matrix.counts) == len(truth)
    seen, claimed = calibration_curve(guesses == truth, confidence, n_bins=10)
    sizes = np.histogram(confidence, 10, (0, 1))[0]
    assert found.ece == pytest.approx(np.average(abs(seen - claimed), weights=sizes[sizes > 0]))


def test_the_errors_are_as_large_as_the_share_that_is_automated(fitted, tmp_path):
    rows = [row("a", "a")] * 4 + [row(NO_LABEL, "a")] * 3 + [row(NO_LABEL, "a", 0.2, abstained=True)] * 3
    write_report(out := tmp_path / "report.html", "", results(rows), fitted)
    page = out.read_text(encoding="utf-8")
    assert "Automated as it is set<strong>70.0%</strong>" in page
    assert "Wrong among the automated<strong>42.9%</strong>" in page


@given(st.lists(st.tuples(st.integers(0, 24), st.integers(0, 24)), min_size=1, max_size=60))
def test_the_matrix_is_scikit_learns_and_loses_no_text_of_its_rows(pairs):
    answers = results([row(*pair) for pair in pairs], tuple(range(25)))
    matrix, whole = (
        Matrix.of(ResultArrays.of(answers)),
        confusion_matrix(*np.transpose(pairs), labels=range(25)),
    )
    assert len(matrix.labels) <= MAX_MATRIX_LABELS
    for label, counts in zip(matrix.labels, matrix.counts, strict=True):
        assert counts[: len(matrix.labels)] == whole[label, matrix.labels].tolist()
        assert sum(counts) == whole[label].sum()


def test_the_page_leads_with_the_outcome_and_says_when_its_texts_are_few(fitted, tmp_path):
    answers = results([row("a_long/name", "a"), *[row("a", "a")] * 9], ("a", "a_long/name"), replayed=True)
    write_report(out := tmp_path / "report.html", "", answers, fitted)
    parts = "only 10 texts", "90.0%", "How much can be", "weakest", "Confusion", "Mistakes", "Inside"
    positions = [Page(out).text.index(part) for part in parts]
    assert positions == sorted(positions)
    assert any("Evaluate it on other labelled texts" in text for text in Page(out).texts)
    assert "supports no limit" in Page(out).text
    assert "a_<wbr>long/<wbr>name" in out.read_text(encoding="utf-8")


def test_the_gate_is_charted_only_on_enough_texts_and_its_threshold_where_it_is(fitted):
    def charts(asked, threshold=0.9):
        rows = [row("ab"[at % 2], "a", uncertainty=-3 + at / 100) for at in range(asked)] + [
            row("a", "a")
        ] * 30
        answers, changed = results(rows), with_policy(fitted, threshold=threshold)
        return Charts(answers, ResultArrays.of(answers), compute_metrics(answers), changed)

    def lines(threshold):
        from matplotlib.figure import Figure

        charts(20, threshold)._uncertainty(axes := Figure().subplots())
        return [line.get_xdata()[0] for line in axes.lines if line.get_xdata()[0] < axes.get_xlim()[1]]

    assert [chart.title for chart in charts(6).internals()] == ["Reliability"]
    assert "only 6 texts" in charts(6).omission()
    assert sum("20 texts outside the fast lane" in chart.caption for chart in charts(20).internals()) == 2
    assert (lines(0.9), lines(NEVER)) == ([0.9], [])


def test_control_characters_in_a_text_or_label_are_spelt_out(fitted, tmp_path):
    labels = "a\x1b[2J", "b\u202e"
    rows = replace(row(*labels), text="one\r\ntwo\x07\u2066"), replace(row(labels[1], labels[1]), text="b")
    write_report(tmp_path / "page.html", "\x9b", Results(labels, rows), fitted)
    page = (tmp_path / "page.html").read_bytes().decode()
    assert not set("\x1b\u202e\r\x07\u2066\x9b") & set(page)
    assert "one\ntwo\\u0007\\u2066" in page
