"""Follows the tutorial on the page, with the real embedder, and takes the manual's pictures.

python -m scripts.pictures [FOLDER]
"""

import csv
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Page, expect

from tests.web.browser import chromium
from tests.web.running import Page as Served
from ucpof.web.workspace import Settings

ROOT = Path(__file__).parent.parent
DATA = ROOT / "examples/tutorial"
PATIENCE_MS = 600_000


def rows(name: str) -> list[dict[str, str]]:
    with (DATA / name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def follow(page: Page, out: Path) -> None:
    key = {row["id"]: row["label"] for row in rows("answer_key.csv")}
    truth = {row["text"]: key[row["id"]] for name in ("export.csv", "next_week.csv") for row in rows(name)}

    def press(name: str, role: str = "button") -> None:
        page.locator("body").get_by_role(role, name=name, exact=True).click()

    def picture(name: str, height: int) -> None:
        page.set_viewport_size({"width": 1040, "height": height})
        page.mouse.move(0, 0)
        page.evaluate("scrollTo(0, 0)")
        page.wait_for_timeout(500)
        page.screenshot(path=out / f"page-{name}.png")

    def caught_up() -> None:
        page.wait_for_timeout(1500)
        expect(page.locator("#activity")).to_contain_text("It has learnt")
        page.wait_for_timeout(1000)

    def label(count: int, at_a_time: int = 1000) -> None:
        for done in range(count):
            page.locator("#text, section.empty").wait_for()
            if not page.locator("#text").count():
                break
            page.keyboard.insert_text(truth[page.locator("#text").inner_text()].strip("()"))
            page.keyboard.press("Enter")
            caught_up() if (done + 1) % at_a_time == 0 else page.wait_for_timeout(100)
        caught_up()

    def finish(name: str) -> None:
        press(name)
        expect(page.get_by_role("button", name="Cancel")).to_be_visible()
        expect(page.get_by_role("button", name="Cancel")).to_be_hidden()
        print(page.locator(".messages").inner_text())

    press("Continue")
    for at, row in enumerate(rows("labels.csv"), 1):
        page.get_by_label(f"Label {at}", exact=True).fill(row["label"])
        page.get_by_label(f"Description {at}", exact=True).fill(row["description"])
    press("Start labelling")
    caught_up()
    label(90, at_a_time=30)
    picture("label", 650)
    label(len(truth))
    page.get_by_role("link", name="Open another file").click()
    page.locator("input[type=file]").set_input_files(DATA / "next_week.csv")
    press("Continue")
    page.locator("#text").wait_for()
    label(len(truth))
    press("Measure", "link")
    print(page.locator("main").inner_text())
    finish("Refit and set the guarantee")
    expect(page.get_by_text("now guarantees at most 10% errors")).to_be_visible(timeout=1000)
    press("Dismiss")
    expect(page.get_by_text("Updating")).to_be_hidden()
    picture("measure", 750)
    print(page.locator("main").inner_text())
    press("Use", "link")
    page.get_by_label("A text to classify").fill("The boots leak and I want my money back")
    press("Classify this text")
    finish("Classify the file")
    picture("use", 860)
    print(page.locator("main").inner_text())


def main() -> None:
    expect.set_options(timeout=PATIENCE_MS)
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        served = Served(Path(folder, "tickets"), DATA / "export.csv", Settings())
        try:
            page = browser.new_page(device_scale_factor=1.5, reduced_motion="reduce")
            page.goto(served.link)
            follow(page, Path(sys.argv[1]) if sys.argv[1:] else ROOT / "docs")
        finally:
            served.stop()


if __name__ == "__main__":
    main()
