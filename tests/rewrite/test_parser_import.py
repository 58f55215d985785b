"""Importing luqum's parser has no side effects."""

import shutil
import subprocess
import sys
from pathlib import Path

import luqum

PARSE_SCRIPT = """
import sys
sys.path.insert(0, sys.argv[1])
from expander.rewrite.syntax import parse_lucene
print(*parse_lucene("sofa AND NOT leather").text.split())
"""


def test_parser_generation_writes_no_file_and_emits_no_warning(tmp_path):
    # Without parsetab.py, PLY generates the parser tables, as it does when their signature does not match.
    ignore = shutil.ignore_patterns("parsetab.py", "parser.out", "__pycache__")
    shutil.copytree(Path(luqum.__file__).parent, tmp_path / "luqum", ignore=ignore)
    files_before = set(tmp_path.rglob("*"))
    command = [sys.executable, "-B", "-W", "error", "-c", PARSE_SCRIPT, tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (result.stdout, result.stderr) == ("sofa\n", "")
    assert set(tmp_path.rglob("*")) == files_before
