from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
PATHS = sorted(ROOT.glob("notebooks/*.ipynb"))
SHRINK = "from tests.small_budgets import shrink; shrink()"


def summaries_with_a_plot(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    pages = [each.data.get("text/html", "") for each in outputs if "execution_count" in each]
    return sum("<pre" in page and "data:image/png" in page for page in pages)


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_a_notebook_is_stored_with_its_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == [*range(1, len(counts) + 1)]
    assert summaries_with_a_plot(notebook) == 1


@pytest.mark.long
@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_shows_a_summary_with_a_plot(path):
    notebook = nbformat.read(path, as_version=4)
    notebook.cells.insert(2, nbformat.v4.new_code_cell(SHRINK))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": ROOT}}).execute()
    assert summaries_with_a_plot(notebook) == 1
