"""Each page's examples run in order, in one namespace and an empty folder.

So do the `minmax` commands in the manual's shell blocks. One that should fail says `# exits 2`.
"""

import re
import sys
from pathlib import Path

import pytest

from tests.shell import minmax

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def examples(page):
    """Yield the language, first line number and text of each example on `page`."""
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        line = text.count("\n", 0, block.start(2))
        if block[1] == "python":
            yield "python", line, block[2]
        elif block[1] in ("sh", "bash") and page != README:
            for command in re.findall(r"^minmax (.*)", block[2].replace("\\\n", ""), re.MULTILINE):
                yield "minmax", line, command


@pytest.mark.parametrize("page", [p for p in PAGES if any(examples(p))], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    namespace = {"__name__": "__main__"}
    for language, line, text in examples(page):
        if language == "python":
            exec(compile("\n" * line + text, str(page), "exec"), namespace)
        else:
            assert minmax(text) == (2 if text.endswith("# exits 2") else 0), text


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)[^)]*\)", re.sub(r"`[^`]*`", "", prose))
    assert [target for target in targets if not (page.parent / target).exists()] == []
