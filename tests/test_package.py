"""What is installed is what the project declares."""

import ast
import sys
import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


def imported_packages():
    for path in ROOT.glob("src/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_every_imported_package_is_declared_with_a_lower_bound():
    extras = [PROJECT["optional-dependencies"][extra] for extra in ("all", "cluster", "experiments")]
    requirements = [Requirement(line) for group in (PROJECT["dependencies"], *extras) for line in group]
    declared = {canonicalize_name(needed.name) for needed in requirements if ">=" in str(needed.specifier)}
    providers = metadata.packages_distributions()
    undeclared = {
        package
        for package in set(imported_packages()) - sys.stdlib_module_names
        if declared.isdisjoint(map(canonicalize_name, providers.get(package, [package])))
    }
    assert not undeclared


def test_the_citation_and_the_changelog_have_this_version():
    assert f"\nversion: {PROJECT['version']}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
    assert f"\n## {PROJECT['version']}" in (ROOT / "CHANGELOG.md").read_text("utf-8")
