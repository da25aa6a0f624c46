from pathlib import Path

from tiercel.pipeline.node_settings import NODE_SETTINGS, declarations_of
from tiercel.pipeline.reference import reference_page


def test_the_settings_page_is_current_and_complete():
    page = (Path(__file__).parents[2] / "docs" / "settings.md").read_text(encoding="utf-8")
    assert page == reference_page(), "run `make docs`"
    assert all(f"`{name}`" in page for kind in NODE_SETTINGS for name in declarations_of(kind))
