import os
from pathlib import Path

import pytest

from baconian.common import user_cache as storage
from baconian.common.user_cache import UserCache, user_cache
from baconian.tf import compile_cache
from helpers import run_python

SCRIPT = """
import os, sys
from baconian.tf import CompiledCall, Workspace
import numpy as np, tensorflow as tf
variables = dict(os.environ)
with Workspace(device="cpu"):
    rows = {"x": tf.compat.v1.placeholder(tf.float32, [None])}
    call = CompiledCall(lambda given: {"y": tf.tanh(given["x"]) / 3}, rows)
    print([call({"x": np.arange(size)})["y"].tobytes() for size in (3, 5)])
assert variables == dict(os.environ)
"""


@pytest.fixture
def cache():
    cache = UserCache(Path("cache"))
    cache.write("group", "name", b"content")
    assert dict(cache.read("group")) == {"name": b"content"}
    return cache


def files():
    return sorted(Path("cache").rglob("*.baconian"))


def test_a_later_process_loads_whole_entries_and_compiles_damaged_ones_again():
    def run():
        result = run_python(
            "-c", SCRIPT, BACONIAN_CACHE="cache", TF_XLA_FLAGS="--tf_xla_auto_jit=0"
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    first = run()
    whole, damaged = files()
    damaged.write_bytes(damaged.read_bytes()[:100])
    written = whole.stat().st_mtime_ns
    assert run() == first
    assert whole.stat().st_mtime_ns == written
    assert damaged.stat().st_size > 100


@pytest.mark.parametrize(
    "harm",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes().replace(b"content", b"contest")),
        lambda path: path.rename(path.with_stem("group-other")),
        lambda path: path.symlink_to(path.rename("elsewhere").absolute()),
        lambda path: path.chmod(0o666),
        lambda path: path.parent.chmod(0o777),
        lambda path: [Path(name).touch() for name in ("config.json", "run.json")],
    ],
    ids=["empty", "changed", "renamed", "link", "shared", "shared folder", "in a run"],
)
def test_an_entry_that_cannot_be_trusted_is_missing(cache, harm):
    harm(*files())
    assert not dict(cache.read("group"))


def test_only_its_user_can_read_the_cache(cache):
    assert not any(path.stat().st_mode & 0o077 for path in (Path("cache"), *files()))


def test_a_cache_that_cannot_be_written_stays_empty():
    Path("file").touch()
    cache = UserCache(Path("file/cache"))
    cache.write("group", "name", b"content")
    assert not dict(cache.read("group"))


def test_the_oldest_entries_make_room_and_other_files_stay(cache, monkeypatch):
    monkeypatch.setattr(storage, "_MOST_BYTES", 25)
    os.utime(*files(), (0, 0))
    Path("cache/notes.txt").write_text("mine" * 100)
    for name in "ab":
        cache.write("other", name, b"content")
    assert [path.stem for path in files()] == ["other-a", "other-b"]
    assert Path("cache/notes.txt").exists()


def test_the_cache_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("BACONIAN_CACHE", "off")
    assert user_cache("compiled") is None


@pytest.mark.parametrize("flags", ["--tf_xla_persistent_cache_directory=mine", "flags.txt"])
def test_the_users_own_flags_win(flags, monkeypatch):
    monkeypatch.setenv("TF_XLA_FLAGS", flags)
    assert compile_cache.compile_cache.__wrapped__()._store is None


def test_other_threads_flags_versions_and_processors_have_other_entries(workspace, monkeypatch):
    def group(*thread_counts):
        cache = compile_cache.CompileCache(UserCache(Path("cache")))
        for threads in thread_counts:
            cache.load(workspace.graph, threads)
        return cache._group

    groups = [group(1), group(2), group(2, 1)]
    assert group(1, 1) == groups[0]
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_enable_fast_math")
    groups.append(group(1))
    monkeypatch.setattr(compile_cache.tf.version, "VERSION", "3")
    groups.append(group(1))
    monkeypatch.setattr(compile_cache, "processor_identity", lambda: ("another",))
    groups.append(group(1))
    assert len(set(groups)) == len(groups)
