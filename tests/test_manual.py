"""The manual's links lead somewhere, and it names every command and flag."""

import re
from pathlib import Path

import pytest

from tests.test_public_surface import commands

ROOT = Path(__file__).parents[1]
PAGES = {
    path: path.read_text(encoding="utf-8") for path in [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]
}
MANUAL = "".join(text for path, text in PAGES.items() if path.name != "CHANGELOG.md")


def anchors(text):
    headings = re.findall(r"^#+ (.+)", text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        assert (target := (page.parent / file).resolve() if file else page).exists(), file
        assert not anchor or anchor in anchors(PAGES[target]), f"{file}#{anchor}"


def test_the_readme_links_every_page():
    pages = {path.relative_to(ROOT).as_posix() for path in PAGES} - {"README.md"}
    assert pages - set(re.findall(r"\]\(([^)#]+)", PAGES[ROOT / "README.md"])) == set()


def test_every_command_and_flag_is_named():
    flags = {flag for _, own in commands() for flag in own if str(flag).startswith("--")} - {"--help"}
    names = {name.removeprefix("ucpof ") for name, _ in commands()} | flags
    assert {name for name in names if not re.search(rf"{name}\b", MANUAL)} == set()
