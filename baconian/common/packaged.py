"""Finding the data that sits at the top of a checkout, and inside the package once installed."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]


def packaged_folder(installed: str, in_checkout: str) -> Path:
    return (
        _PACKAGE / installed if (_PACKAGE / installed).is_dir() else _PACKAGE.parent / in_checkout
    )
