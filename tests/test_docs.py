"""Every link between the project's pages leads somewhere."""

import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

TOP = Path(__file__).parents[1]
PAGES = sorted([*TOP.glob("*.md"), *TOP.glob("docs/*.md"), *TOP.glob("examples/**/*.md")])


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def anchors_of(page):
    """As GitHub makes them from the headings."""
    tokens = tokens_of(page)
    headings = [tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(link, page):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(TOP)))
def test_every_link_and_anchor_resolves(page):
    inline = [child for token in tokens_of(page) for child in token.children or ()]
    links = [child.attrs["href"] for child in inline if child.type == "link_open"]
    assert [link for link in links if "://" not in link and not leads_somewhere(link, page)] == []


def test_the_readme_links_to_every_page_of_the_docs():
    readme = (TOP / "README.md").read_text("utf-8")
    assert [page.name for page in TOP.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []
