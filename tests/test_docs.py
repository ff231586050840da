"""The manual and the notebooks. The tests marked `docs` run their code: `make examples`."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import bayesbar as bb

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NOTEBOOKS = sorted((ROOT / "models").glob("*.ipynb"))
MAX_NOTEBOOK_BYTES = 600_000


def extract_script(page):
    """A page's `python` blocks as one script, each line at its number in the page."""
    script = ""
    for token in MarkdownIt().parse(page.read_text("utf-8")):
        if token.type == "fence" and token.info.strip() == "python":
            script += "\n" * (token.map[0] + 1 - script.count("\n")) + token.content
    return script


def run(*arguments, directory):
    done = subprocess.run([sys.executable, *arguments], cwd=directory, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def assert_clean(path):
    """The notebook is small, was run from top to bottom, and shows no warning or local path."""
    assert path.stat().st_size < MAX_NOTEBOOK_BYTES
    cells = [cell for cell in json.loads(path.read_text("utf-8"))["cells"] if cell["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    for output in (output for cell in cells for output in cell["outputs"]):
        assert output["output_type"] != "error" and output.get("name") != "stderr", output
        shown = str([output.get("text"), output.get("data", {}).get("text/plain")])
        assert not re.search(r"site-packages|\.py:\d|(?<![\w/])/\w+/\w", shown), shown


def test_blocks_keep_their_lines_and_fragments_are_left_out(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "Text\n\n```python\na = 1\n```\n```py\nb = 2\n```\n- Item\n\n  ```python\n  c = 3\n  ```\n"
    )
    assert {n: line for n, line in enumerate(extract_script(page).split("\n"), 1) if line} == {
        4: "a = 1",
        12: "c = 3",
    }


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    listed = re.findall(r"^\.\. auto(?:class|exception|function):: bayesbar\.(\w+)$", reference, re.M)
    assert sorted(listed) == sorted(bb.__all__)


def test_the_readme_links_to_files_that_exist():
    links = re.findall(r"\]\((?!https?:)([^)#]+)", PAGES[0].read_text("utf-8"))
    assert not [link for link in links if not (ROOT / link).exists()]


@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: path.name)
def test_a_stored_notebook_is_clean(notebook):
    assert_clean(notebook)


@pytest.mark.docs
@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: path.name)
def test_a_notebook_runs(notebook, tmp_path):
    run(ROOT / "models" / "refresh.py", notebook, "--out", tmp_path, directory=tmp_path)
    assert_clean(tmp_path / notebook.name)


@pytest.mark.docs
@pytest.mark.parametrize("page", [page for page in PAGES if extract_script(page)], ids=lambda path: path.name)
def test_the_examples_of_a_page_run(page, tmp_path):
    script, directory = tmp_path / f"{page.name}.py", tmp_path / "empty"
    script.write_text(extract_script(page), "utf-8")
    directory.mkdir()
    run(script, directory=directory)
