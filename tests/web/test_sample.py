"""A guarantee that is set on the page rests on a complete random sample that a person labelled blind."""

from collections import Counter

from tests.shell import Shell
from tests.web.running import TRUTH, until, write_texts
from ucpof import Classifier
from ucpof.data.texts import text_hash
from ucpof.tables import TableOptions
from ucpof.web.text_file import TextFile


def held_out(ui):
    ui.settled()
    return [(each.text, each.label) for each in Classifier.load(ui.folder).validation_rows]


def guaranteed(ui):
    ui.teach(45)
    rows = ui.measure(90)
    assert "now guarantees at most 20% errors" in ui.run("refit", max_error=0.2)["message"]
    return rows


def test_the_sample_is_one_of_rows_and_takes_at_most_half_of_the_texts(tmp_path):
    texts = [f"text {at}" if at % 4 else "hello" for at in range(8000)]
    file = TextFile.read(write_texts(tmp_path / "a.csv", texts), TableOptions(), lambda _: None)
    drawn = [row.text for row in file.sample]
    assert len(drawn) == len({row.row_id for row in file.sample}) == 2000
    assert 0.22 < drawn.count("hello") / 2000 < 0.28
    assert 0.35 < sum(int(text[5:]) < 4000 for text in drawn[:300] if text != "hello") / 225 < 0.65
    few = TextFile.read(write_texts(tmp_path / "b.csv", [*TRUTH] * 9), TableOptions(), lambda _: None)
    assert len(few.free) == len(few.reserved) == len(TRUTH) / 2


def test_rows_after_a_skipped_one_count_only_once_it_has_a_label(ui):
    first, (hard, *later) = ui.measure(3), ui.get("cards")["random"][:5]
    for card in later:
        ui.post("random", key=card["key"], labels=[TRUTH[card["text"]]])
    ui.post("marks", mark="skipped", keys=[hard["key"]], on=True)
    assert [text for text, _ in held_out(ui)] == [card["text"] for card in first]
    assert (ui.work["sample"]["rows"], ui.work["sample"]["waiting"]) == (3, 4)
    assert ui.get("cards")["random"][0] == hard
    ui.post("random", key=hard["key"], labels=[])
    assert held_out(ui)[3:] == [
        (hard["text"], "(fits no label)"),
        *((c["text"], TRUTH[c["text"]]) for c in later),
    ]


def test_no_random_row_is_guessed_found_labelled_in_bulk_or_learnt_from(ui):
    until(lambda: ui.get("cards")["example"][0]["guess"])
    card = (rows := ui.get("cards")["random"])[0]
    assert not any("guess" in each for each in rows)
    free = {
        row["text"]
        for word in set(" ".join(TRUTH).split()[::40])
        for row in ui.post("search", query=word)["rows"]
    }
    free |= {row["text"] for row in ui.post("search", query=card["text"], by="likeness")["rows"]}
    free |= set(Classifier.load(ui.folder).fitted.data.other_texts.unlabelled)
    assert len(free) == len(TRUTH) / 2
    assert free.isdisjoint(each["text"] for each in rows)
    other = text_hash(min(free))
    assert "held out" in ui.refused("examples", labels={other: ["billing"], card["key"]: ["billing"]})
    assert "no random row" in ui.refused("random", key=other, labels=["billing"])
    assert ui.work["examples"] == 0


def test_a_repeated_text_is_asked_once_and_counts_once_for_each_row_that_was_drawn(serve, tmp_path):
    common = next(iter(TRUTH))
    ui = serve([*TRUTH, *[common] * 120]).start()
    asked = [card["text"] for card in ui.measure(20)]
    file = TextFile.read(tmp_path / "export.csv", TableOptions(), lambda _: None)
    rows = Counter(text for text, _ in held_out(ui))
    assert asked.count(common) == 1 < rows[common] < 121
    assert rows == Counter(row.text for row in file.sample[: rows.total()])


def test_a_label_that_was_taken_back_or_split_stops_a_refit_until_it_is_given_again(ui):
    ui.teach(30)
    rows = ui.measure(12)
    ui.settled()
    ui.post("random", key=rows[0]["key"], labels=None)
    ui.post("tasks/refit", max_error=0.2)
    assert "waiting for a new label, 1 in all" in ui.ended()["message"]
    ui.post("random", key=rows[0]["key"], labels=[])
    assert held_out(ui)[0] == (rows[0]["text"], "(fits no label)")

    parts = ui.run("parts", label="billing")["parts"]
    keys = [[row["key"] for row in part["rows"]] for part in parts]
    assert not {card["key"] for card in rows} & {*keys[0], *keys[1]}
    ui.run(
        "split",
        label="billing",
        parts=[{"name": "fees", "keys": keys[0]}, {"name": "refunds", "keys": keys[1]}],
    )
    again = [card["key"] for card in rows[1:] if TRUTH[card["text"]] == "billing"]
    assert [card["key"] for card in ui.get("cards")["random"][: len(again)]] == again != []
    assert not {"fees", "refunds"} & {label for _, label in held_out(ui)}
    ui.post("tasks/refit")
    assert ui.ended()["state"] == "failed"


def test_several_labels_a_text_are_held_out_measured_and_checked(serve):
    ui = serve().start(multi_label=True)
    ui.teach(45)
    one, other = ui.get("cards")["random"][:2]
    ui.post("random", key=one["key"], labels=["shipping", "billing"])
    ui.post("random", key=other["key"], labels=[])
    ui.measure(60)
    assert held_out(ui)[:2] == [(one["text"], ("billing", "shipping")), (other["text"], ())]
    ui.run("refit")
    outlook = ui.settled()["outlook"]
    assert (outlook["measured"], outlook["rows"]) == (True, 62)
    assert outlook["accuracy"] <= 61 / 62
    assert ui.run("check")["checked"] == 45


def test_too_few_rows_give_no_guarantee_and_say_how_many_more_it_takes(ui):
    ui.teach(30)
    ui.measure(10)
    assert "at most 5% errors. That takes about 143 more" in ui.run("refit", max_error=0.05)["message"]
    saved = Classifier.load(ui.folder)
    assert (saved.error_guarantee, saved.info.needs_refit) == (None, False)


def test_new_examples_wait_for_a_refit_while_a_guarantee_holds(ui, serve):
    guaranteed(ui)
    ui.teach(5)
    assert ui.settled()["classifier"]["held_back"] == 5
    ui.stop()
    assert (Classifier.load(ui.folder).error_guarantee, len(Classifier.load(ui.folder).examples)) == (0.2, 45)
    (ui := serve(None)).ended()
    assert "now guarantees" in ui.run("refit")["message"]
    assert (Classifier.load(ui.folder).error_guarantee, len(Classifier.load(ui.folder).examples)) == (0.2, 50)
    ui.run("refit", drop=True)
    assert Classifier.load(ui.folder).config.abstention.max_error is None


def test_after_a_command_removes_a_held_out_text_only_later_rows_count(ui, capsys, tmp_path):
    rows = guaranteed(ui)
    erase = write_texts(tmp_path / "erase.csv", [rows[7]["text"]])
    Shell(capsys)("add", str(ui.folder), str(erase), "--remove")
    assert "no fair sample" in ui.run("refit", max_error=0.2)["message"]
    assert (ui.work["sample"]["rows"], ui.work["classifier"]["guarantee"]) == (0, None)
    later = ui.measure(3)
    ui.settled()
    fair = [each.text for each in Classifier.load(ui.folder).validation_rows if each.fair]
    assert fair == [card["text"] for card in later]
    assert not {card["key"] for card in rows} & {card["key"] for card in later}


def test_a_random_row_that_a_command_made_an_example_is_still_asked_and_counts_against_it(
    ui, capsys, tmp_path
):
    ui.measure(2)
    ui.settled()
    card = ui.get("cards")["random"][0]
    (tmp_path / "more.csv").write_text(f"text,label\n{card['text']},{TRUTH[card['text']]}\n")
    Shell(capsys)("add", str(ui.folder), str(tmp_path / "more.csv"))
    ui.settled()
    assert ui.measure(1) == [card]
    assert (ui.settled()["outlook"]["learnt"], ui.work["examples"]) == (1, 1)
