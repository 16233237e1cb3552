"""Fails a test whose daemon makes a file, database or name service call on its event loop: see faults/loop_guard.c."""

import os
import pathlib
import subprocess

SOURCE_PATH = pathlib.Path(__file__).resolve().parents[1] / "faults" / "loop_guard.c"


def add_loop_guard(env, library_directory):
    """Return `env` with the guard first in LD_PRELOAD. The first call compiles it into `library_directory`."""
    library = library_directory / "loop-guard.so"
    if not library.exists():
        temporary_path = library.with_suffix(f".{os.getpid()}")
        subprocess.run(["cc", "-std=c2x", "-shared", "-fPIC", "-D_GNU_SOURCE", "-o", temporary_path, SOURCE_PATH],
                       check=True)
        temporary_path.rename(library)
    sanitizer_options = env.get("ASAN_OPTIONS", os.environ.get("ASAN_OPTIONS", ""))
    return {**env, "LD_PRELOAD": f"{library} {env.get('LD_PRELOAD', '')}",
            "ASAN_OPTIONS": f"{sanitizer_options}:verify_asan_link_order=0"}
