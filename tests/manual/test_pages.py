"""The manual's links lead somewhere, and some test runs each of its commands."""

import re

import pytest

from tests.manual.pages import PAGES, ROOT, sections


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    headings = sections()
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or f"{target.name}#{anchor}" in headings, (name, anchor)


def test_each_section_with_commands_is_named_by_a_test():
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    with_commands = [
        name
        for name, blocks in sections().items()
        if any(language in ("sh", "python") for language, _ in blocks)
    ]
    assert len(with_commands) > 20
    assert [name for name in with_commands if f'"{name}"' not in tests] == []
