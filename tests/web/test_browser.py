"""The page in Chromium, used as a person would, with axe checking each screen on the way."""

import asyncio
import csv
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.web.browser import chromium
from tests.web.running import NAMES, PATIENCE, TRUTH, Client, until, write_texts
from ucpof import Classifier

AXE = Path(__file__).with_name("node_modules") / "axe-core/axe.min.js"
MARKUP = '<img src=x onerror="window.hit=1"><b>bold</b>'
expect.set_options(timeout=1000 * PATIENCE)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, serve):
    """Opens a tab. No script may fail, and no request may go anywhere else."""
    context, problems = browser.new_context(reduced_motion="reduce"), []
    context.set_default_timeout(1000 * PATIENCE)
    context.on("weberror", lambda event: problems.append(event.error))
    context.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or problems.append(r.url))

    def visit(ui, screen=None):
        (page := context.new_page()).goto(ui.link)
        if screen:
            go(page, screen)
        return page

    yield visit
    context.close()
    assert not problems


def go(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).first.click()


def check(page):
    """On a laptop in the light, and in a narrow window in the dark."""
    if not page.evaluate("'axe' in window"):
        assert AXE.is_file(), "Run scripts/test, or `npm ci --prefix tests/web`."
        page.evaluate(AXE.read_text(encoding="utf-8"))
    for scheme, width in ("dark", 360), ("light", 1280):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 800})
        found = page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")["violations"]
        assert not [
            (each["id"], each["nodes"][0]["html"])
            for each in found
            if each["impact"] in ("serious", "critical")
        ]
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def text(page):
    return page.locator("#text").inner_text()


def saved(page):
    expect(page.locator("#saved")).to_have_text("Saved")


def examples(ui):
    ui.settled()
    return dict(Classifier.load(ui.folder).examples)


def with_guesses(ui):
    until(lambda: ui.get("cards")["example"][0]["guess"])
    return ui


def test_starting_from_a_file_with_proposed_labels(serve, visit, tmp_path):
    page = visit(ui := serve(None))
    expect(page.get_by_text("Drop a file here")).to_be_visible()
    check(page)
    dropped = "() => { const d = new DataTransfer(); d.items.add(new File([''], 'empty.csv')); return d }"
    page.locator(".drop").dispatch_event("drop", {"dataTransfer": page.evaluate_handle(dropped)})
    expect(page.get_by_role("alert")).to_contain_text("empty.csv")
    press(page, "Choose another file")

    with (path := tmp_path / "mail.csv").open("w", newline="") as file:
        rows = [(f"this is about ticket {at} of mine", each) for at, each in enumerate(TRUTH)]
        csv.writer(file).writerows([("first", "second"), *rows])
    page.locator("input[type=file]").set_input_files(path)
    expect(page.get_by_role("button", name="Continue")).to_be_disabled()
    page.get_by_label("second").click()
    expect(page.get_by_text("mail.csv has 240 texts")).to_be_visible()
    check(page)
    press(page, "Continue")

    page.get_by_label("Label 1", exact=True).fill("mine")
    page.get_by_label("How many").fill("3")
    press(page, "Propose labels")
    page.get_by_label("Description 5").wait_for()
    page.get_by_label("Label 2", exact=True).fill("edited")
    kept = page.get_by_label("Label 4", exact=True).input_value()
    press(page, "Remove label 3")
    check(page)
    page.reload()
    press(page, "Start labelling")
    assert text(page) in TRUTH
    assert [each["label"] for each in ui.work["labels"]] == ["mine", "edited", kept]


def test_labelling_by_keyboard(serve, visit):
    ui = with_guesses(serve([*TRUTH, *TRUTH]).start())
    page, given = visit(ui), {}
    keys, active = page.keyboard, page.locator("[role=option].active bdi")
    expect(page.get_by_text("counts for all 2 rows")).to_be_visible()
    check(page)
    given[text(page)] = active.inner_text()
    keys.press("Enter")
    given[second := text(page)] = "billing"
    keys.press("2")

    expect(page.get_by_text("the guess is hidden")).to_be_visible()
    expect(page.locator(".active, .chance")).to_have_count(0)
    hard = text(page)
    keys.press("Enter")
    assert text(page) == hard
    keys.press("ArrowRight")
    skipped = text(page)
    keys.press("ArrowRight")
    given[text(page)] = "(fits no label)"
    keys.press("0")
    measured = text(page)
    keys.type("acc\n")
    given[text(page)] = "2nd line"
    keys.type("/2nd line\n")

    undone = text(page)
    keys.press("1")
    keys.press("Control+z")
    assert text(page) == undone
    for _ in range(6):
        keys.press("ArrowLeft")
    assert text(page) == second
    keys.press("3")
    given[second] = "account_access"
    assert text(page) == undone

    press(page, "To measure")
    third = text(page)
    for _ in range(3):  # A key that is held down counts once.
        keys.down("1")
    keys.up("1")
    assert text(page) == hard
    expect(page.get_by_text("It came back")).to_be_visible()
    keys.press("2")
    saved(page)
    assert examples(ui) == given
    rows = [(each.text, each.label) for each in Classifier.load(ui.folder).validation_rows]
    assert rows == [(hard, "billing"), (measured, "account_access"), (third, "shipping")]
    assert skipped not in [card["text"] for card in ui.get("cards")["example"]]


def test_several_of_150_labels_while_the_classifier_is_stuck(serve, visit, monkeypatch):
    fit, free = Classifier.fit, []

    async def stuck(**arguments):
        while not free:
            await asyncio.sleep(0.01)
        return await fit(**arguments)

    monkeypatch.setattr(Classifier, "fit", stuck)
    ui = serve().start([*NAMES, *(f"topic {at}" for at in range(147))], multi_label=True)
    page = visit(ui)
    first = text(page)
    page.keyboard.type("2topic 146\n13")
    page.keyboard.press("3")
    expect(page.locator("[aria-selected=true]")).to_have_count(3)
    check(page)
    page.keyboard.press("Enter")
    second = text(page)
    page.keyboard.press("0")
    saved(page)
    assert ui.work["classifier"] is None
    free.append(True)
    assert examples(ui) == {first: ("billing", "shipping", "topic 146"), second: ()}


def test_searching_and_labelling_in_bulk(ui, visit):
    page = visit(with_guesses(ui), "Search")
    rows = page.locator(".rows .row-text")
    page.get_by_role("searchbox").fill('invoice "the"')
    page.keyboard.press("Enter")
    expect(page.get_by_text(re.compile(r"^\d+ texts\."))).to_be_visible()
    found = rows.all_inner_texts()
    assert found
    assert all("invoice" in each for each in found)
    page.get_by_label("Tick all").check()
    press(page, f"Label {len(found)} texts")
    check(page)
    page.keyboard.type("bil\n")
    expect(page.locator(".rows .chip")).to_have_count(len(found))

    press(page, "Similar")
    expect(page.get_by_text("The 50 nearest")).to_be_visible()
    assert rows.first.inner_text() == found[0]
    check(page)
    page.get_by_role("searchbox").fill("forgot password")
    page.keyboard.press("Enter")
    expect(rows.first).to_contain_text("password")
    press(page.locator(".rows"), "Label")
    page.keyboard.press("1")
    expect(page.get_by_text("Labelled 1 text.")).to_be_visible()
    press(page, "Undo")
    expect(rows.first.locator("..").locator(".chip")).to_have_count(0)
    assert examples(ui) == dict.fromkeys(found, "billing")


def test_measuring_guaranteeing_and_using(ui, visit, monkeypatch):
    page = visit(ui, "Measure")
    expect(page.get_by_text("About 75 more random rows")).to_be_visible()
    ui.teach(45)
    ui.measure(89)
    press(page, "Label random rows")
    page.keyboard.type(f"{TRUTH[text(page)]}\n")
    expect(page.locator("#rows")).to_have_text("90")
    go(page, "Measure")
    page.get_by_text("At most 20% errors", exact=True).click()
    expect(page.locator(".goals .chosen")).to_contain_text("Likely ready after a refit")

    async def endless(self, progress, **_):
        progress("Fine-tuning", 3, 10)
        await asyncio.Event().wait()

    with monkeypatch.context() as patch:
        patch.setattr(Classifier, "refit", endless)
        press(page, "Refit")
        expect(page.get_by_text("Fine-tuning 3 of 10")).to_be_visible()
        check(page)
        press(page, "Cancel")
        expect(page.get_by_text("Refitting was cancelled.")).to_be_visible()
    press(page, "Refit and set the guarantee")
    expect(page.get_by_text("At most 20% of its accepted answers are wrong")).to_be_visible()
    assert Classifier.load(ui.folder).error_guarantee == 0.2
    expect(page.get_by_text(re.compile(r"95% interval \d+% to \d+%$"))).to_be_visible()

    go(page, "Use")
    page.get_by_label("A text to classify").press_sequentially("I forgot my password\n")
    expect(page.locator("#why .answer")).to_contain_text("account_access")
    expect(page.locator("#why .quote").first).to_contain_text("password")
    page.get_by_label("Format of the result").select_option("csv")
    press(page, "Classify the file")
    with page.expect_download() as download:
        go(page, "Download the answers")
    with Path(download.value.path()).open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    accepted = [row["predicted_label"] == TRUTH[row["text"]] for row in rows if row["abstained"] == "false"]
    assert [row["text"] for row in rows] == list(TRUTH)
    assert sum(accepted) > 0.8 * len(accepted) > 100
    press(page, "Find the trends")
    with page.context.expect_page() as opened:
        go(page, "Open the trends")
    expect(opened.value.locator("body")).to_contain_text("account_access")
    opened.value.close()
    check(page)


def test_fixing_examples_and_labels(ui, visit):
    wrong = next(row for row in ui.teach(60) if "password" in row["text"])
    ui.post("examples", labels={wrong["key"]: ["shipping"]})
    page = visit(ui, "Fix")
    press(page, "Check the examples")
    row = page.get_by_role("listitem").filter(has_text=wrong["text"]).first
    expect(row).to_contain_text("Labelled shipping, but reads like account_access")
    expect(page.get_by_text("shipping taken for account_access")).to_be_visible()
    expect(page.get_by_role("rowheader", name="shipping")).to_be_visible()
    check(page)
    press(row, "Change it")
    expect(row).to_have_count(0)

    def labels():
        return {each.label: each.group for each in Classifier.load(ui.folder).info.labels}

    go(page, "Labels")
    press(page, "Edit shipping")
    page.get_by_label("Name").fill("delivery")
    page.get_by_label("Group").fill("orders")
    page.keyboard.press("Enter")
    expect(page.get_by_text("orders / delivery")).to_be_visible()
    press(page, "Split billing")
    page.get_by_label("Name of part 1").fill("invoices")
    page.get_by_label("Name of part 2").fill("fees")
    check(page)
    page.keyboard.press("Enter")
    expect(page.get_by_text("Split 'billing'.")).to_be_visible()
    assert labels() == {"delivery": "orders", "account_access": None, "invoices": None, "fees": None}
    page.get_by_role("checkbox", name="invoices").check()
    page.get_by_role("checkbox", name="fees").check()
    press(page, "Merge the ticked labels")
    page.get_by_label("Name of the merged label").fill("money")
    page.keyboard.press("Enter")
    expect(page.get_by_role("checkbox", name="money")).to_be_enabled()
    press(page, "Edit money")
    press(page, "Remove the label")
    expect(page.get_by_text("Removed the label 'money'")).to_be_visible()
    assert list(labels()) == ["delivery", "account_access"]

    go(page, "History")
    version = page.get_by_role("listitem").filter(has_text="Merged 'invoices', 'fees' into 'money'")
    version.get_by_role("button").click()
    expect(page.get_by_text("Rolled back to version")).to_be_visible()
    check(page)
    assert "money" in labels()
    assert examples(ui)[wrong["text"]] == "account_access"


def test_markup_stays_text_and_any_text_can_be_read(serve, visit):
    script = "if a <script>window.hit=1</script> & b"
    arabic, long = "لم يصل طردي حتى الآن، أين هو؟", "x" * 3000 + " word" * 20_000 + " the end"
    reply = "My parcel is still missing today.\n\nOn Monday, Support <s@example.com> wrote:\n> We sent it."
    texts = [script, arabic, long, reply]
    ui = serve(texts, overrides={"text.html": False}).start([MARKUP, "=1+1"])
    page, seen = visit(with_guesses(ui)), set()
    for _ in texts:
        seen.add(shown := text(page))
        if shown == arabic:
            assert page.evaluate("getComputedStyle(document.querySelector('#text')).direction") == "rtl"
        elif shown.startswith("My parcel"):
            page.keyboard.press("Space")
            expect(page.locator("#text")).to_contain_text("We sent it.")
        elif shown.startswith("x"):
            press(page, "Show the rest")
            expect(page.locator("#text")).to_contain_text("the end")
            check(page)
        expect(page.get_by_role("option").first).to_contain_text(MARKUP)
        page.keyboard.press("1")
    assert seen == {script, arabic, long[:4000], "My parcel is still missing today."}
    expect(page.get_by_text("Every text of export.csv is done")).to_be_visible()
    for screen in "Search", "Fix", "Labels":
        go(page, screen)
        if screen != "Fix":
            expect(page.locator(".rows").get_by_text(MARKUP).first).to_be_visible()
            expect(page.locator("main img, main b, main script")).to_have_count(0)
    check(page)
    assert page.evaluate("window.hit") is None


def test_no_label_is_lost_to_a_kill_a_reload_or_a_second_tab(serve, visit, settings, tmp_path):
    flags = [part for key, value in settings.overrides.items() for part in ("--set", f"{key}={value}")]
    arguments = [tmp_path / "tickets", write_texts(tmp_path / "export.csv", TRUTH), "--port", "0", *flags]
    given = {}

    def label(page):
        shown = text(page)
        given[shown] = TRUTH[shown]
        page.keyboard.press(str(NAMES.index(TRUTH[shown]) + 1))

    with subprocess.Popen(
        [sys.executable, "-m", "ucpof", "ui", *arguments], stdout=subprocess.PIPE
    ) as server:
        try:
            first = Client(server.stdout.readline().decode().split()[1]).start()
            first.http.close()
            one, other = visit(first), visit(first)
            expect(other.locator("#text")).to_have_text(shown := text(one))
            label(one)
            expect(other.locator("#text")).not_to_have_text(shown)
            label(other)
            saved(one), saved(other)
            one.reload()
            for _ in range(3):
                label(one)
            saved(one)
        finally:
            server.send_signal(signal.SIGKILL)
    label(one)
    expect(one.locator("#saved")).to_have_text("1 not saved")
    expect(one.get_by_role("alert")).to_contain_text("Start “ucpof ui” again")
    check(one)
    one.on("dialog", lambda dialog: dialog.accept())

    ui = serve(None, port=first.port)
    one.reload()
    expect(one.get_by_role("alert")).to_contain_text("Open the link")
    visit(ui)
    expect(one.locator("#examples")).to_have_text("5")
    rows = examples(ui) | {each.text: each.label for each in Classifier.load(ui.folder).validation_rows}
    assert rows == given
    assert len(given) == 6
