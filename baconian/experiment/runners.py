"""Running a script's task function in a graph of its own, seeded, and with its logs open."""

import random
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from baconian.common.checks import whole_number
from baconian.common.error import FolderInUseError, InappropriateParameterSetting
from baconian.common.files import writing
from baconian.common.folder_lock import LOCK, FolderLock
from baconian.common.seeding import resolve_seed
from baconian.config.global_config import GlobalConfig
from baconian.core.console import ConsoleLogger, reset_logging
from baconian.core.logger import Logger
from baconian.tf.compile_cache import compile_cache
from baconian.tf.workspace import Workspace


def single_exp_runner(
    task_fn: Callable[..., Any],
    auto_choose_gpu_flag: bool = False,
    gpu_id: int = 0,
    seed: int | None = None,
    del_if_log_path_existed: bool = False,
    **task_fn_kwargs: Any,
) -> None:
    """Calls `task_fn`, with logs in `GlobalConfig().DEFAULT_LOG_PATH`.

    The `seed` decides the whole run. A `gpu_id` of -1 is the CPU, as is any on a machine without
    a GPU. `auto_choose_gpu_flag` takes the first GPU.
    """
    config, seed = GlobalConfig(), resolve_seed(seed)
    compile_cache()  # It must come before anything lists the devices.
    workspace = Workspace(seed, _device_for(0 if auto_choose_gpu_flag else gpu_id))
    reset_logging()
    folder = Path(config.DEFAULT_LOG_PATH).expanduser()
    _check_usable(folder, del_if_log_path_existed)
    _empty(folder)
    allowed = config.DEFAULT_ALLOWED_EXCEPTION_OR_ERROR_LIST or (tf.errors.ResourceExhaustedError,)
    with workspace, config.changed(DEFAULT_ALLOWED_EXCEPTION_OR_ERROR_LIST=allowed):
        tf.compat.v1.set_random_seed(seed)
        np.random.seed(seed % 2**32)
        random.seed(seed)
        try:
            _open_logs(folder)
            ConsoleLogger().print("info", "Seed %d, on %s, in %s", seed, workspace.device, folder)
            task_fn(**task_fn_kwargs)
        finally:
            reset_logging()


def duplicate_exp_runner(
    num: int,
    task_fn: Callable[..., Any],
    auto_choose_gpu_flag: bool = False,
    gpu_id: int = 0,
    seeds: Sequence[int] | None = None,
    del_if_log_path_existed: bool = False,
    **task_fn_kwargs: Any,
) -> None:
    """`num` runs in turn, with logs in the folders `exp_0`, `exp_1` and so on of the log path."""
    num, config = whole_number("num", num, minimum=0), GlobalConfig()
    if seeds is not None and len(seeds) != num:
        raise InappropriateParameterSetting(f"There are {len(seeds)} seeds for {num} runs.")
    checked = [resolve_seed(None if seeds is None else seeds[number]) for number in range(num)]
    folders = [Path(config.DEFAULT_LOG_PATH, f"exp_{number}").expanduser() for number in range(num)]
    for folder in folders:
        _check_usable(folder, del_if_log_path_existed)
    for folder, seed in zip(folders, checked, strict=True):
        with config.changed(DEFAULT_LOG_PATH=str(folder)):
            options = (auto_choose_gpu_flag, gpu_id, seed, del_if_log_path_existed)
            single_exp_runner(task_fn, *options, **task_fn_kwargs)


def _device_for(gpu_id: int) -> str:
    index = whole_number("gpu_id", gpu_id, minimum=-1)
    return f"/GPU:{index}" if index >= 0 and tf.config.get_visible_devices("GPU") else "cpu"


def _check_usable(folder: Path, may_delete: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise FolderInUseError(f"The log path {folder} is a file.")
    if not (folder.is_dir() and any(folder.iterdir())):
        return
    if not may_delete:
        raise FolderInUseError(
            f"The log path {folder} exists. Set another as DEFAULT_LOG_PATH, or pass "
            "del_if_log_path_existed=True."
        )
    precious = {"working folder": Path.cwd(), "home folder": Path.home()}
    for what, path in (precious | {"script": Path(sys.argv[0])}).items():
        if Path(path).resolve().is_relative_to(folder.resolve()):
            raise FolderInUseError(
                f"The log path {folder} holds your {what}, and so is not deleted. Set another as "
                "DEFAULT_LOG_PATH."
            )
    for lock in folder.rglob(LOCK):
        with FolderLock(lock.parent).held():  # Raises if a run is writing there.
            pass


def _empty(folder: Path) -> None:
    """The folder itself stays, since it may be a link or a mounted disk."""
    with writing(folder):
        for path in folder.iterdir() if folder.is_dir() else ():
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()


def _open_logs(folder: Path) -> None:
    config = GlobalConfig()
    Logger().init(folder)
    ConsoleLogger().init(
        config.DEFAULT_WRITE_CONSOLE_LOG_TO_FILE_FLAG,
        config.DEFAULT_LOG_LEVEL,
        folder / config.DEFAULT_CONSOLE_LOG_FILE_NAME,
        config.DEFAULT_CONSOLE_LOGGER_NAME,
    )
