"""The manual's examples run, and it leaves nothing out."""

import doctest
import inspect
import pkgutil
import re
import shlex
from pathlib import Path

import pytest

import napari_subpixel
from napari_subpixel.cli.parser import build_parser

ROOT = Path(__file__).parents[1]
PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text("utf-8") for page in sorted(ROOT.glob("docs/**/*.md"))
}


def blocks(text, language):
    """Each block of code, after as many empty lines as keep its line numbers in a traceback."""
    found = re.finditer(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in found]


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if blocks(text, "python")])
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    examples = blocks(PAGES[page], "python")
    if any("napari_subpixel.gui" in example for example in examples):
        pytest.importorskip("qtpy.QtWidgets", exc_type=ImportError)
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for example in examples:
        exec(compile(example, ROOT / page, "exec"), namespace)


def test_the_commands_parse():
    lines = [line for text in PAGES.values() for block in blocks(text, "sh") for line in block.splitlines()]
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("subpixel ")]
    assert commands
    for command in commands:
        build_parser().parse_args(command[1:])


def test_the_readme_links_to_every_page():
    linked = re.findall(r"\((docs/[\w/]+\.md)", (ROOT / "README.md").read_text("utf-8"))
    assert set(linked) == set(PAGES)


def test_the_api_page_has_every_public_name():
    listed = re.findall(r"^::: napari_subpixel\.(\w+)", PAGES["docs/api.md"], re.MULTILINE)
    assert set(napari_subpixel.__all__) <= set(listed)


@pytest.mark.parametrize("name", re.findall(r"^::: ([\w.]+)", PAGES["docs/api.md"], re.MULTILINE))
def test_a_public_name_has_a_numpydoc_docstring_whose_examples_run(name, tmp_path, monkeypatch):
    if ".gui." in name:
        pytest.importorskip("qtpy.QtWidgets", exc_type=ImportError)
    public = pkgutil.resolve_name(name)
    assert re.search(r"^(Parameters|Attributes|Raises)\n-+$", inspect.getdoc(public), re.MULTILINE)
    monkeypatch.chdir(tmp_path)
    names = vars(inspect.getmodule(public))
    examples = doctest.DocTestParser().get_doctest(inspect.getdoc(public), dict(names), name, None, 0)
    assert not doctest.DocTestRunner().run(examples).failed
