from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_source_roots_are_namespace_packages():
    assert len(list(ROOT.glob("*/canship"))) >= 6
    assert list(ROOT.glob("*/canship/__init__.py")) == []
