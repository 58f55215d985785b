"""Importing the readers must not load any format library."""

import subprocess
import sys

FORMAT_LIBRARIES = {
    "chardet",
    "ijson",
    "isal",
    "markdown_it",
    "pyarrow",
    "python_calamine",
    "selectolax",
    "xopen",
}


def test_importing_readers_loads_no_format_library():
    modules = "documents, judgments, query_log, word_pairs"
    script = f"import sys; from expander.readers import {modules}; print(*sys.modules)"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not FORMAT_LIBRARIES & set(result.stdout.split())
