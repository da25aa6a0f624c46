from pathlib import Path

from tiercel.pipeline.node_settings import NODE_SETTINGS, declarations_of
from tiercel.pipeline.reference import reference_pages


def test_the_reference_pages_are_current_and_complete():
    for name, text in reference_pages().items():
        page = (Path(__file__).parents[2] / "docs" / name).read_text(encoding="utf-8")
        assert page == text, "run `make docs`"
    page = reference_pages()["settings.md"]
    assert all(f"`{name}`" in page for kind in NODE_SETTINGS for name in declarations_of(kind))
