"""An mp4 or gif file, written frame by frame so that its length costs no memory."""

from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from baconian.common.error import FolderInUseError, InappropriateParameterSetting, UsageError
from baconian.common.files import PathLike
from baconian.common.importing import import_extra

_ENCODINGS = {"mp4": ("libx264", "yuv420p"), "gif": ("gif", "rgb8")}
_FASTEST_GIF = 50  # Browsers slow a faster one down.


class VideoFile:
    """It takes its name, replacing any such file, only when it is whole."""

    def __init__(self, path: PathLike) -> None:
        self._path = Path(path).expanduser()
        self._format = self._path.suffix[1:].lower()
        if self._format not in _ENCODINGS or self._path.is_dir():
            raise InappropriateParameterSetting(f"A video is an .mp4 or .gif file; got {path}.")
        self._av = import_extra("av", "video", "Writing a video")
        self._draft = self._path.with_name(f".{self._path.name}.draft")
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self._draft.open("wb")
        except OSError as error:
            raise FolderInUseError(f"Cannot write to {path}: {error.strerror}.") from None
        self._container = self._av.open(self._file, "w", format=self._format)
        self._stream: Any = None
        self._frames = 0

    def add(self, frame: np.ndarray, fps: float) -> None:
        if frame.ndim != 3 or frame.shape[2] != 3 or frame.dtype != np.uint8:
            raise UsageError(
                f"render() gave {frame.dtype} of shape {frame.shape}, where a video needs uint8 "
                "of shape (height, width, 3)."
            )
        stride = int(-(-fps // _FASTEST_GIF)) if self._format == "gif" else 1
        if self._stream is None:
            self._stream = self._new_stream(frame, Fraction(fps / stride).limit_denominator(1000))
        if self._frames % stride == 0:
            picture = self._av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")
            self._container.mux(self._stream.encode(picture))
        self._frames += 1

    def close(self, keep: bool) -> None:
        try:
            with self._file, self._container:
                if self._stream is not None:
                    self._container.mux(self._stream.encode())
            if keep:
                self._draft.replace(self._path)
        finally:
            self._draft.unlink(missing_ok=True)

    def _new_stream(self, frame: np.ndarray, fps: Fraction) -> Any:
        codec, pixels = _ENCODINGS[self._format]
        stream = self._container.add_stream(codec, rate=fps)
        # H.264 needs even sides.
        stream.height, stream.width = (side + side % 2 for side in frame.shape[:2])
        stream.pix_fmt = pixels
        return stream
