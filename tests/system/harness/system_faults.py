"""Fault injection for file calls, name resolution and the wall clock, by preloading faults/system_calls.c.

`calls` is a space-separated list of these groups. The C library's internal calls, such as fread's, are not intercepted.

open     open, openat, fopen, mkostemp, mkdir        rename   rename, renameat (the new path is matched)
read     read, pread                                 unlink   unlink, unlinkat
write    write, pwrite, fallocate, ftruncate         stat     stat, access
sync     fsync, fdatasync                            resolve  getaddrinfo (the host name is matched)

`pattern` is an fnmatch pattern for the absolute path, in which * also matches a slash and !(...) is supported.
"""

import ctypes
import errno
import mmap
import os
import pathlib
import subprocess

from .process import wait_until

SOURCE_PATH = pathlib.Path(__file__).resolve().parents[1] / "faults" / "system_calls.c"
FILE_CALLS = "open read write sync rename unlink stat"
ACTION_NONE, ACTION_FAIL, ACTION_BLOCK, ACTION_COUNT, ACTION_FAIL_GROWTH = range(5)
UNLIMITED = 2**31 - 1


class Rule(ctypes.Structure):
    """`hit_count` is the number of matching calls so far, and `last_hit` is b"GROUP PATH" for the latest."""

    _fields_ = [("action", ctypes.c_int32), ("error_number", ctypes.c_int32), ("max_hit_count", ctypes.c_int32),
                ("main_thread_only", ctypes.c_int32), ("hit_count", ctypes.c_int32), ("calls", ctypes.c_char * 108),
                ("pattern", ctypes.c_char * 512), ("last_hit", ctypes.c_char * 512)]

    def wait_for_hit(self, min_count=1):
        wait_until(lambda: self.hit_count >= min_count, f"{min_count} calls of {self.calls} on {self.pattern}")

    def remove(self):
        """End the fault. Blocked calls proceed."""
        self.action = ACTION_NONE


class Control(ctypes.Structure):
    _fields_ = [("clock_offset_seconds", ctypes.c_int64), ("rules", Rule * 64)]


class SystemFaults:
    """Run the program with `env`. Rules take effect immediately, and last across restarts until they are removed."""

    def __init__(self, directory):
        library, control_path = directory / "system-faults.so", directory / "system-faults"
        subprocess.run(["cc", "-std=c2x", "-shared", "-fPIC", "-D_GNU_SOURCE", "-o", library, SOURCE_PATH], check=True)
        control_path.write_bytes(bytes(ctypes.sizeof(Control)))
        with open(control_path, "r+b") as file:
            self.control = Control.from_buffer(mmap.mmap(file.fileno(), 0))
        self.next_index = 0
        self.env = {"LD_PRELOAD": str(library), "SYSTEM_FAULT_FILE": str(control_path),
                    "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"}

    def _add_rule(self, action, calls, pattern, error_number=0, count=UNLIMITED, main_thread_only=False):
        rules = self.control.rules
        indices = ((self.next_index + step) % len(rules) for step in range(len(rules)))
        index = next(index for index in indices if rules[index].action == ACTION_NONE)
        self.next_index = index + 1
        rules[index] = Rule(ACTION_NONE, error_number, count, main_thread_only, 0, calls.encode(),
                            str(pattern).encode())
        rules[index].action = action
        return rules[index]

    def fail_calls(self, calls, pattern, error_number=errno.EIO, count=UNLIMITED):
        """Make the next `count` matching calls fail. Return the Rule, as the other methods do."""
        return self._add_rule(ACTION_FAIL, calls, pattern, error_number, count)

    def block_calls(self, calls, pattern, count=UNLIMITED):
        """Make the next `count` matching calls wait until the rule is removed."""
        return self._add_rule(ACTION_BLOCK, calls, pattern, count=count)

    def count_calls(self, calls, pattern, main_thread_only=False):
        return self._add_rule(ACTION_COUNT, calls, pattern, main_thread_only=main_thread_only)

    def fill_disk(self, directory):
        """Fail with ENOSPC each write under `directory` that ends beyond its file's allocated size."""
        return self._add_rule(ACTION_FAIL_GROWTH, "write", f"{directory}/*", errno.ENOSPC)

    def shift_clock(self, offset_seconds):
        """Set the wall clock's offset from the true time. The monotonic clock is unaffected."""
        self.control.clock_offset_seconds = offset_seconds

    def clear_faults(self):
        for rule in self.control.rules:
            rule.remove()
        self.shift_clock(0)
