"""Users' programs pass mypy: an annotated one strictly, and the manual's and the examples as they are."""

import re
import subprocess
import sys
import warnings
from pathlib import Path

import typed_program
from graphs import answers

ROOT = Path(__file__).parents[2]
# The project's own settings are strict. These loosen them to mypy's defaults, and keep its cache.
PLAIN = "# mypy: allow-untyped-defs, allow-incomplete-defs, no-check-untyped-defs, allow-any-generics\n"


def test_programs_pass_mypy(tmp_path):
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        blocks = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
        (tmp_path / f"page_{page.stem.replace('-', '_')}.py").write_text(PLAIN + "".join(blocks))
    for example in ROOT.glob("examples/**/*.py"):
        (tmp_path / f"example_{example.name}").write_text(PLAIN + example.read_text())
    command = [sys.executable, "-m", "mypy", "src", typed_program.__file__, tmp_path]
    checked = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout


def test_the_annotated_program_compiles_and_runs():
    with warnings.catch_warnings(action="error"):
        # Pygal, which an earlier report may have loaded, adds an import hook that warns at every new import.
        warnings.filterwarnings("ignore", "PluginImportFixer", ImportWarning)
        routes, busy = typed_program.job(str(ROOT / "examples" / "ferries.csv"))
    assert answers(routes)["Foghorn Rock"] == (80, "Driftsand")
    assert answers(busy) == {"Cockle Bay": 135}
