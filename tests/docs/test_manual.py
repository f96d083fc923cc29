"""Every page's examples are run by some test."""

import re
from pathlib import Path

from manual import PAGES, blocks, commands


def test_no_example_escapes_these_tests():
    source = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    for page, path in PAGES.items():
        languages = re.findall(r"^```(.*)", path.read_text(), re.MULTILINE)[::2]
        assert set(languages) <= {"python", "sh", "text"}, page
        if f'follow("{page}"' in source:  # That runs every block, and compares what is printed.
            continue
        assert "shoal" not in "".join(blocks(page, "text")), page
        assert not blocks(page, "python") or f'run_python("{page}")' in source
        assert not commands(page, remote=False) or f'run_shell("{page}")' in source
        assert not commands(page, remote=True) or f'run_shell("{page}", remote=True)' in source
