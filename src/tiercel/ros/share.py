"""Finds the files that are installed beside the library."""

from pathlib import Path

from tiercel.errors import TiercelError


def share_directory() -> Path:
    """Return the folder that holds config/ and launch/.

    It is a checkout's root, or share/tiercel_perception under the prefix that holds this file.
    """
    for parent in Path(__file__).resolve().parents:
        for folder in (parent, parent / "share" / "tiercel_perception"):
            if (folder / "package.xml").is_file():
                return folder
    raise TiercelError("Tiercel's config and launch files are missing: install it again.")
