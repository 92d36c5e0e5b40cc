"""Links, paths and tables of the manual that must agree with the repository."""

import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MANUAL_PAGES = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL_PAGES, *sorted(ROOT.glob("bundles/*/docs/*.md"))]


def read_prose(page):
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text(encoding="utf-8"))


def find_links(page):
    """The (path, anchor) of each relative link."""
    links = [link.partition("#") for link in re.findall(r"\]\(([^)]+)\)", read_prose(page)) if "://" not in link]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in links]


def find_anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)$", read_prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_relative_links_and_anchors_resolve():
    broken_links = [
        (page, path, anchor)
        for page in PAGES
        for path, anchor in find_links(page)
        if not path.exists() or (anchor and anchor not in find_anchors(path))
    ]
    assert broken_links == []


def test_readme_links_to_every_page():
    assert set(MANUAL_PAGES) - {path for path, _ in find_links(ROOT / "README.md")} == set()


@pytest.mark.parametrize("pattern", ["common/**/*.py", "bundles/*/docs/*.md"])
def test_pages_named_in_source_files_exist(pattern):
    text = "\n".join(path.read_text(encoding="utf-8") for path in ROOT.glob(pattern))
    names = set(re.findall(r"\bdocs/[\w/-]+\.md", text)) - {"docs/README.md"}  # a bundle's model card
    assert [name for name in names if not (ROOT / name).is_file()] == []


def test_architecture_lists_the_layers_of_the_import_contract():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    expected_layers = [re.findall(r"\w+", layer) for layer in contracts[0]["layers"]]
    section = read_prose(ROOT / "docs/architecture.md").split("## Layers")[1].split("\n## ")[0]
    assert [re.findall(r"\w+", cell) for cell in re.findall(r"(?m)^\| (`[^|]+)\|", section)] == expected_layers
