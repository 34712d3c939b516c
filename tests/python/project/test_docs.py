"""The manual agrees with the project."""

import re

import pytest
from manual import PAGES
from support import ROOT


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^) ]+)\)", re.sub(r"`[^`\n]*`", "", prose_of(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert broken == []


def test_each_promise_names_tests_that_exist():
    table = (ROOT / "docs/security.md").read_text().partition("| Promise | Tests |\n")[2]
    rows = [row.split("|")[2] for row in table.partition("\n\n")[0].splitlines()[1:]]
    sources = "".join(file.read_text() for file in ROOT.glob("tests/**/test_*.[cp]*"))
    defined = set(
        re.findall(r"^(?:static void |def |async def |TEST\()(\w+)", sources, re.MULTILINE)
    )
    named = [set(re.findall(r"`(\w+)`", row)) for row in rows]
    assert len(named) > 20 and all(named)
    assert set().union(*named) - defined == set()
