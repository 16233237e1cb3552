"""The guard that other tests rely on reports what it should, when called from a real libevent callback."""

import os
import subprocess
import sys

from harness.loop_guard import add_loop_guard
from harness.process import SANITIZER_REPORT

PROGRAM = """
import ctypes, os, socket, sqlite3
ctypes.CDLL("libevent_core-2.1.so.7", ctypes.RTLD_GLOBAL)
ctypes.CDLL("libsqlite3.so.0", ctypes.RTLD_GLOBAL)
symbols, database = ctypes.CDLL(None), sqlite3.connect(":memory:")
journal, other = (os.open(name, os.O_CREAT | os.O_WRONLY) for name in ("ledger.journal-0", "other"))
socket.getaddrinfo("127.0.0.1", 0)

@ctypes.CFUNCTYPE(None)
def callback():
    os.pwrite(journal, b"x", 0)
    os.write(os.pipe()[1], b"x")
    socket.getaddrinfo("127.0.0.1", 0)
    os.pwrite(other, b"x", 0)
    os.fdatasync(journal)
    os.access("other", os.R_OK)
    database.execute("SELECT 1")
    socket.getaddrinfo("localhost", 0)

symbols.event_base_new.restype = ctypes.c_void_p
base = ctypes.c_void_p(symbols.event_base_new())
symbols.event_base_once(base, -1, 1, callback, None, None)
symbols.event_base_dispatch(base)
os.unlink("other")
"""


def test_guard_reports_every_blocking_call_but_the_journal_append(tmp_path, shared_directory):
    result = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True, check=True,
                            env=add_loop_guard(dict(os.environ), shared_directory))
    calls = [line.partition(" called ")[2] for line in result.stderr.splitlines() if SANITIZER_REPORT.search(line)]
    assert calls == [f"pwrite64({tmp_path}/other)", f"fdatasync({tmp_path}/ledger.journal-0)", "access(other)",
                     "sqlite3_prepare_v2()", "sqlite3_step()", "getaddrinfo(localhost)"]
