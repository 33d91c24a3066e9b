"""A change of labels reaches every part of a classifier."""

from dataclasses import replace

import pytest

from tests.leaks import holding, marked
from tests.sample_data import (
    LABELS,
    MULTI_LABELS,
    MULTI_TEXTS,
    NEW_LABELS,
    NEW_MULTI_LABELS,
    NEW_MULTI_TEXTS,
    NEW_TEXTS,
    TEXTS,
)
from ucpof import NO_LABEL, Classifier, InputError, LabelSpec, UcpofClassifier
from ucpof.training.data import ModelLabel

ROWS = marked("row", 90)


@pytest.fixture
def fast(tiny_config):
    return tiny_config.updated({"fast_lane.max_loss": "all"})


def held_out(classifier):
    return [each.label for each in classifier.fitted.data.other_texts.sampled]


def swapped(labels, **new):
    return [new.get(label, label) for label in labels]


@pytest.mark.parametrize("lane", ["all", 0])
async def test_a_rename_changes_no_answer_and_keeps_the_guarantee(tiny_config, tmp_path, lane):
    config = tiny_config.updated(
        {"fast_lane.max_loss": lane, "labels.descriptions.shipping": "about parcels"}
    )
    classifier = await Classifier.fit(TEXTS, LABELS, validation=ROWS, config=config)
    await classifier.tune(max_error=0.5)
    before = await classifier.classify_many(NEW_TEXTS)
    await classifier.rename_label("shipping", "delivery")
    in_memory = await classifier.classify_many(NEW_TEXTS)
    classifier.save(tmp_path)
    await classifier.aclose()

    async with Classifier.load(tmp_path) as loaded:
        assert (loaded.error_guarantee, loaded.info.needs_refit) == (0.5, False)
        for after in in_memory, await loaded.classify_many(NEW_TEXTS):
            assert [each.label for each in after] == swapped((p.label for p in before), shipping="delivery")
            for old, new in zip(before, after, strict=True):
                assert list(new.probabilities.values()) == pytest.approx(
                    list(old.probabilities.values()), abs=1e-5
                )
                assert (new.abstained, new.reflected) == (old.abstained, old.reflected)
                assert "shipping" not in [*new.probabilities, *(each.label for each in new.neighbors)]
        assert held_out(loaded) == swapped(ROWS[1], shipping="delivery")
        assert holding(tmp_path, '"shipping"') == {"classifier.json"}
        right = sum(each.label == label for each, label in zip(before, NEW_LABELS, strict=True))
        assert (await loaded.evaluate(NEW_TEXTS, NEW_LABELS)).accuracy == right / 24
        await loaded.refit()
        assert loaded.fitted.labels[0] == LabelSpec(
            "delivery", "delivery", "about parcels", "", ("shipping",)
        )


async def test_two_labels_can_swap_their_names(fast):
    classifier = await Classifier.fit(TEXTS, LABELS, validation=ROWS, config=fast)
    for old, new in ("shipping", "x"), ("billing", "shipping"), ("x", "billing"):
        await classifier.rename_label(old, new)
    await classifier.refit()
    assert [label for _, label in classifier.examples] == swapped(
        LABELS, shipping="billing", billing="shipping"
    )
    assert held_out(classifier) == swapped(ROWS[1], shipping="billing", billing="shipping")
    assert [spec.name for spec in classifier.fitted.labels] == ["billing", "shipping", "account access"]


async def test_a_merge_reaches_examples_validation_rows_descriptions_and_shots(tiny_config):
    specs = [LabelSpec("shipping", "", "Parcels."), LabelSpec("billing", "", "invoices", "money")]
    config = tiny_config.updated({"shots.texts": [TEXTS[0], TEXTS[10], TEXTS[20]]})
    rows = NEW_TEXTS, NEW_LABELS
    async with await Classifier.fit(TEXTS, LABELS, validation=rows, label_set=specs, config=config) as one:
        await one.merge_labels(["shipping", "billing"], "orders")
        for _ in range(2):
            assert one.labels == ("orders", "account_access")
            assert [label for _, label in one.examples] == ["orders"] * 20 + ["account_access"] * 10
            assert held_out(one) == ["orders"] * 16 + ["account_access"] * 8
            spec = LabelSpec("orders", "orders", "Parcels; invoices", "money", ("shipping", "billing"))
            assert one.fitted.labels[0] == spec
            prompt = await one.prompt("hello")
            assert "shipping" not in prompt
            assert "billing" not in prompt
            assert TEXTS[10] in prompt
            assert (await one.classify(TEXTS[12])).label == "orders"
            await one.refit()


async def test_a_removed_labels_texts_fit_no_label_and_the_sample_stays_fair(fast):
    classifier = await Classifier.fit(TEXTS, LABELS, validation=ROWS, label_set=["billing"], config=fast)
    await classifier.remove_label("billing")
    assert classifier.info.needs_refit
    await classifier.refit()
    assert classifier.labels == ("shipping", "account_access")
    assert dict(classifier.examples) == dict(zip(TEXTS, swapped(LABELS, billing=NO_LABEL), strict=True))
    assert held_out(classifier) == swapped(ROWS[1], billing=NO_LABEL)
    await classifier.tune(max_error=0.5)
    assert classifier.error_guarantee == 0.5


async def test_what_a_language_model_taught_follows(fast, tmp_path):
    fitted = (await Classifier.fit(TEXTS, LABELS, config=fast)).fitted
    taught = tuple(
        ModelLabel(text, label, "large") for text, label in zip(NEW_TEXTS, NEW_LABELS, strict=True)
    )
    data = replace(fitted.data, other_texts=replace(fitted.data.other_texts, taught=taught))
    classifier = Classifier(replace(fitted, data=data).as_measured())
    await classifier.rename_label("shipping", "delivery")
    assert not classifier.info.needs_refit
    await classifier.add(["a gift", "a spare one"], ["gifts", "spare"])
    await classifier.merge_labels(["billing"], "gifts")
    await classifier.remove_label("account_access")
    expected = swapped(NEW_LABELS, shipping="delivery", billing="gifts", account_access=NO_LABEL)
    assert [each.label for each in classifier.model_labels] == expected

    (tmp_path / "split.csv").write_text(f"text,split_from,correct_label\n{TEXTS[0]},delivery,late\n")
    await classifier.add(classifier.read(tmp_path / "split.csv"))
    assert [each.label for each in classifier.model_labels] == expected[8:]


async def test_multi_label_sets_follow(fast):
    rows = NEW_MULTI_TEXTS, NEW_MULTI_LABELS
    classifier = await Classifier.fit(
        MULTI_TEXTS, MULTI_LABELS, validation=rows, multi_label=True, config=fast
    )
    await classifier.add(["a late gift"], [["gifts", "shipping"]])
    await classifier.rename_label("shipping", "delivery")
    await classifier.merge_labels(["billing"], "delivery")
    await classifier.remove_label("account_access")
    expected = [
        ("delivery",) * bool(set(own) - {"account_access"}) for own in MULTI_LABELS + NEW_MULTI_LABELS
    ]
    assert [own for _, own in classifier.examples[:-1]] + held_out(classifier) == expected
    assert set((await classifier.classify(TEXTS[0])).probabilities) == {"delivery", "gifts"}
    assert classifier.info.expected


async def test_only_words_need_a_refit_and_they_outlast_it(fast):
    config = fast.updated({"labels.descriptions.billing": "money", "labels.names.shipping": "parcels"})
    classifier = await Classifier.fit(TEXTS, LABELS, config=config)
    before = await classifier.classify(NEW_TEXTS[0])
    await classifier.update_labels(
        [LabelSpec("Shipping", group="orders"), LabelSpec("billing", group="orders")]
    )
    after = await classifier.classify(NEW_TEXTS[0])
    assert replace(after, group=None, group_confidence=None) == before
    assert not classifier.info.needs_refit
    await classifier.update_labels([LabelSpec("billing", description="invoices"), LabelSpec("shipping", "-")])
    assert classifier.info.needs_refit
    await classifier.refit()
    assert classifier.fitted.labels[:2] == (
        LabelSpec("shipping", "shipping", "", "orders"),
        LabelSpec("billing", "billing", "invoices", "orders"),
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (["rename", "shiping", "x"], "Did you mean 'shipping'"),
        (["rename", "shipping", "Billing"], "Merge the two"),
        (["rename", "shipping", "account access"], "same name"),
        (["rename", "shipping", " "], "label is missing"),
        (["rename", "shipping", "fits no label"], "remove the label"),
        (["merge", "shipping", "Shipping", "--into", "x"], "at least two different"),
        (["merge", "shipping", "billing", "--into", "account_access"], "fewer than two"),
        (["remove", "nothing"], "not one of the classifier's labels"),
        (["update", "labels.csv"], "Did you mean 'billing'"),
        (["split", "billing", "--out", "s.csv", "--count", "11"], "too few texts"),
    ],
)
def test_a_change_that_cannot_be_meant_is_refused_and_saves_nothing(ucpof, change, cause):
    ucpof.write("labels.csv", [["biling", "money"]], ["label", "group"])
    before = ucpof.saved()
    assert cause in ucpof("labels", "tickets", *change, status=2).err
    assert ucpof.saved() == before


def test_an_old_sheet_with_the_old_name_adds_rightly(ucpof):
    ucpof("suggest", "tickets", "labelled.csv", "--out", "sheet.csv", "--random-share", "1")
    rows = [row | {"correct_label": row["predicted_label"]} for row in ucpof.read("sheet.csv")]
    ucpof.write("sheet.csv", [row.values() for row in rows], rows[0])
    before = ucpof.saved()
    ucpof("labels", "tickets", "rename", "shipping", "delivery", "--dry-run")
    assert ucpof.saved() == before
    ucpof("labels", "tickets", "rename", "shipping", "delivery")
    assert "has become 'delivery'" in ucpof("labels", "tickets", "remove", "shipping", status=2).err
    said = ucpof("add", "tickets", "sheet.csv").out
    assert "'shipping' is read as 'delivery'" in said
    assert "0 of 24 answers wrong" in said
    count = sum(row["correct_label"] == "shipping" for row in rows)
    labels = ucpof("info", "tickets", "--json").json["labels"]
    assert (len(labels), labels[0]["label"], labels[0]["examples"]) == (3, "delivery", 10 + count)

    ucpof("add", "tickets", ucpof.write("new.csv", [["by ship", "shipping"]]), "--new-label", "shipping")
    assert Classifier.load("tickets").examples[-1] == ("by ship", "shipping")


@pytest.mark.parametrize("sheet", ["split.csv", "split.xlsx"])
def test_a_split_undoes_a_merge_in_the_examples_and_the_validation_rows(ucpof, sheet):
    from openpyxl import load_workbook

    ucpof.write("labels.csv", [["shipping", "orders"], ["billing", "orders"]], ["label", "group"])
    fit = "--config", "tiny.toml", "--set", "fast_lane.max_loss=all", "--labels", "labels.csv"
    ucpof("fit", "examples.csv", "--out", "fast", "--validation", "labelled.csv", *fit)
    ucpof("labels", "fast", "merge", "shipping", "billing", "--into", "both")
    ucpof("labels", "fast", "split", "both", "--out", sheet, "--count", 2)
    truth = dict(zip(TEXTS + NEW_TEXTS, LABELS + NEW_LABELS, strict=True))
    if sheet.endswith("csv"):
        rows = ucpof.read(sheet)
        parts = [row["proposed_label"] for row in rows]
        assert (len(rows), len(set(parts)), parts) == (36, 2, sorted(parts, key=parts.index))
        ucpof.write(sheet, [(row | {"correct_label": truth[row["text"]]}).values() for row in rows], rows[0])
    else:
        book = load_workbook(sheet)
        for row in book.worksheets[0].iter_rows(min_row=2):
            row[-1].value = truth[row[0].value]
        book.save(sheet)
    assert "Validation rows: 16 relabelled" in ucpof("add", "fast", sheet).out
    after = Classifier.load("fast")
    assert (dict(after.examples), held_out(after)) == (dict(zip(TEXTS, LABELS, strict=True)), NEW_LABELS)
    groups = {each.label: each.group for each in after.info.labels}
    assert groups == {"shipping": "orders", "billing": "orders", "account_access": None}
    assert "Nothing changed" in ucpof("add", "fast", sheet).out


def test_the_estimator_follows_its_labels(fast):
    numbers = [at // 10 for at in range(30)]
    estimator = UcpofClassifier(fast).fit(TEXTS, numbers)
    before = estimator.predict(NEW_TEXTS).tolist()
    assert estimator.rename_label(0, 7).predict(NEW_TEXTS).tolist() == [each or 7 for each in before]
    assert len(estimator.split_label(7, 2).rows) == 10
    assert estimator.merge_labels([1, 2], 3).classes_.tolist() == [3, 7]
    assert estimator.update_labels([LabelSpec(3, group="a")]).classify([TEXTS[15]])[0].group == "a"
    with pytest.raises(InputError, match="fewer than two"):
        estimator.remove_label(3)
    found = estimator.compare(
        UcpofClassifier(fast).fit(TEXTS, numbers), NEW_TEXTS, [at // 8 for at in range(24)]
    )
    right = sum(bool(answer) == (at >= 8) for at, answer in enumerate(before))
    assert found.accuracy_before == right / 24
