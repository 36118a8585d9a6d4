"""Showing an environment in a window, and filming it."""

import ctypes.util
import os
import sys
from collections.abc import Callable
from typing import Any, Self

import gymnasium
import numpy as np

from baconian.common.error import UsageError
from baconian.common.files import PathLike
from baconian.common.importing import missing_extra
from baconian.envs.video import VideoFile

_DISPLAY_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")
_USUAL_FPS = 30


class Viewer:
    """A context that `shows` the environments that it watches, writes them to `video`, or both."""

    def __init__(self, shows: bool, video: PathLike | None) -> None:
        has_display = sys.platform != "linux" or any(map(os.environ.get, _DISPLAY_VARIABLES))
        if shows and not has_display:
            raise UsageError("There is no display to render on. Write a file: --video FILE.")
        self._shows = shows
        self._video = None if video is None else VideoFile(video)
        self.render_mode = "human" if video is None else "rgb_array"
        if not has_display:
            _choose_headless_opengl()

    def watching(self, env: gymnasium.Env[Any, Any]) -> gymnasium.Env[Any, Any]:
        if env.render_mode == "human" == self.render_mode:
            return _Rendered(env)
        if env.render_mode != "rgb_array":
            raise UsageError(
                f'The environment cannot be shown: it needs render_mode="{self.render_mode}", '
                f"and has {env.render_mode!r}."
            )
        if video := self._video:
            fps = env.metadata.get("render_fps") or _USUAL_FPS
            env = _Rendered(env, lambda frame: video.add(frame, fps))
        return _Rendered(gymnasium.wrappers.HumanRendering(env)) if self._shows else env

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._video:
            self._video.close(keep=error_type is None)


class _Rendered(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Gives `take` each frame. A missing drawing package shows at the first reset."""

    def __init__(
        self, env: gymnasium.Env[Any, Any], take: Callable[[np.ndarray], None] | None = None
    ) -> None:
        super().__init__(env)
        self._take = take

    def reset(self, **kwargs: Any) -> Any:
        try:
            return self._filmed(super().reset(**kwargs))
        except gymnasium.error.DependencyNotInstalled as error:
            raise missing_extra("Rendering", "video") from error

    def step(self, action: Any) -> Any:
        return self._filmed(super().step(action))

    def _filmed(self, outcome: Any) -> Any:
        if self._take is not None:
            self._take(np.asarray(self.render()))
        return outcome


def _choose_headless_opengl() -> None:
    """MuJoCo would otherwise try to open a window, even to draw into an array."""
    for library in ("EGL", "OSMesa"):
        if "MUJOCO_GL" not in os.environ and ctypes.util.find_library(library):
            os.environ["MUJOCO_GL"] = library.lower()
