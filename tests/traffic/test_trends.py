import json
from datetime import date, timedelta
from pathlib import Path

import pytest

from tests.evaluation.page import Page
from tests.traffic.world import KNOWN, WORDS, tickets
from ucpof import Classifier, InputError, UcpofClassifier, trends
from ucpof.classifier import review

LAST = date(2026, 3, 31)


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def answer(label, days_ago, **more):
    day = None if days_ago is None else str(LAST - timedelta(days_ago))
    return {"created": day, "text": "my parcel is late", "predicted_label": label, "abstained": False} | more


async def test_labels_groups_and_abstentions_are_counted_by_week(tmp_path, fast):
    def team(name):
        return {"group": name, "group_confidence": 0.9}

    rows = [answer("late", 0, **team("post"))] * 60 + [answer("late", 7, **team("post"))] * 10
    rows += [answer("lost", 6, **team("post"))] * 30 + [answer("lost", 13, **team("post"))] * 30
    rows += [answer("fee", 14, **team("money"))] * 90 + [answer("fee", None, **team("money"))]
    rows += [answer("fee", 1, abstained=True, abstention_reason="unsure", **team("money"))] * 4
    rows += [answer(None, 1, error="It failed.")]
    found = await trends(write(tmp_path / "answers.jsonl", rows), config=fast)
    assert found.weeks == (date(2026, 3, 11), date(2026, 3, 18), date(2026, 3, 25))
    assert (found.texts, found.unanswered, found.undated, found.texts_by_week) == (225, 1, 1, (90, 40, 94))
    assert [tuple(vars(each).values()) for each in (*found.labels, *found.groups, *found.abstentions)] == [
        ("late", 70, (0, 10, 60), "up"),
        ("lost", 60, (0, 30, 30), None),  # Its share fell, but only because of the other.
        ("fee", 91, (90, 0, 0), None),
        ("post", 130, (0, 40, 90), None),
        ("money", 91, (90, 0, 0), None),
        ("unsure", 4, (0, 0, 4), None),
    ]
    assert (found.drifted, [each.texts for each in found.themes]) == (None, [4])
    assert UcpofClassifier(fast).trends(tmp_path / "answers.jsonl") == found


@pytest.mark.parametrize("retyped", [str.upper, str.title, lambda name: name.replace("_", " ").title()])
async def test_a_retyped_header_changes_nothing_in_trends_or_review(tmp_path, fast, retyped):
    rows = [answer("late", 0, confidence=0.9)] * 3
    rows += [answer("fee", 1, confidence=0.95, abstained=True, abstention_reason="unsure", text="a new fee")]
    clean = write(tmp_path / "clean.jsonl", rows)
    other = write(tmp_path / "other.jsonl", [{retyped(k): v for k, v in row.items()} for row in rows])
    assert await trends(other, config=fast) == await trends(clean, config=fast)
    [first] = review(other, limit=1, random_share=0).rows
    assert (first[retyped("text")], first["predicted_label"]) == ("a new fee", "fee")


async def test_several_labels_each_count_and_a_column_called_group_is_the_users_own(tmp_path):
    rows = [
        {"text": "a b", "group": "vip", "predicted_labels": own, "predicted_label": "a"}
        for own in ("a; b", ["b"])
    ]
    found = await trends(write(tmp_path / "answers.jsonl", rows), report=tmp_path / "trends.html")
    assert ([(each.name, each.texts) for each in found.labels], found.groups) == ([("b", 2), ("a", 1)], ())
    assert "b 2 100.0%" in Page(tmp_path / "trends.html").text


def test_a_new_kind_of_text_is_drift_and_the_first_theme(ucpof, shop):
    def run(sizes, *flags):
        texts, topics = tickets(sizes, seed=3)
        ages = [at % (7 if topic == "garden" else 21) for at, topic in enumerate(topics)]
        rows = [
            (f"{LAST - timedelta(age):%d/%m/%Y} 09:30", text) for age, text in zip(ages, texts, strict=True)
        ]
        ucpof.write("week.csv", rows, ("Received", "text"))
        ucpof("classify", shop, "week.csv", "--out", "answers.csv", "--overwrite")
        return ucpof("trends", "answers.csv", "--classifier", shop, *flags)

    usual = {"shipping": 120, "billing": 60, "login": 30}
    assert run(usual, "--json").json["drifted"] is False
    found = run(usual | {"garden": 60}, "--json", "--report", "trends.html").json
    first = found["themes"][0]
    assert (found["drifted"], found["last_day"], first["by_week"][:2]) == (True, "2026-03-31", [0, 0])
    assert set(" ".join(first["samples"]).split()) <= set(WORDS["garden"].split())
    assert {each["name"] for each in found["labels"]} == set(KNOWN)
    page = Page("trends.html").text
    assert "The traffic has drifted" in page
    assert first["samples"][0] in page
    assert "The traffic has drifted" in ucpof("trends", "answers.csv", "--classifier", shop).out


async def test_text_stays_text_in_the_page(tmp_path, fast):
    nasty = '<script>alert(1)</script> "><img src=x> {{ 7*7 }} \x1b[2J'
    rows = [answer(nasty, 0, group=nasty, group_confidence=1), answer("a", 9)]
    rows += [answer(nasty, 0, text=nasty, abstained=True, abstention_reason=nasty)] * 3
    config = fast.updated({"text.html": False, "text.own_words": False})
    await trends(write(tmp_path / "answers.jsonl", rows), report=tmp_path / "trends.html", config=config)
    page = Page(tmp_path / "trends.html")
    assert page.text.count('<script>alert(1)</script> "><img src=x> {{ 7*7 }}') == 5
    assert not {"script", "img"} & {tag for tag, _ in page.tags}
    assert "\x1b" not in page.text


def test_an_unclear_order_of_day_and_month_is_a_question(ucpof):
    ucpof.write("answers.csv", [("03/04/2026", "it is late", "late")], ("date", "text", "predicted_label"))
    assert "answers.csv, line 2: is '03/04/2026' 03 April" in ucpof("trends", "answers.csv", status=2).err
    assert ucpof("trends", "answers.csv", "--date-order", "mdy", "--json").json["last_day"] == "2026-03-04"


async def test_what_is_no_file_of_answers_or_no_report_is_refused(tmp_path, shop):
    path = write(tmp_path / "texts.jsonl", [{"text": "it is late"}])
    with pytest.raises(InputError, match="no column predicted_label"):
        await trends(path, Classifier.load(shop))
    Path(other := tmp_path / "mine.html").write_text("<p>mine</p>")
    with pytest.raises(InputError, match="is not a ucpof report"):
        await trends(path, report=other)
