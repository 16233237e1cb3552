"""Controls the stratum_load program, whose commands load/main.c describes."""

import json
import subprocess
import time

from servers import TOOLS_DIRECTORY

WARM_UP_SECONDS = 1


class LoadGenerator:
    """One connection to `server` for each of `users`. The constructor returns when each is authorized and has a job."""

    def __init__(self, server, users):
        self.server, self.client_count = server, len(users)
        argv = [TOOLS_DIRECTORY / "stratum_load", server.port, self.client_count, server.max_concurrent_logins,
                *server.protocol_arguments]
        self.process = subprocess.Popen(map(str, argv), text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.send_command("\n".join(users))

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        self.process.communicate()

    def read_result(self):
        return json.loads(self.process.stdout.readline())

    def send_command(self, command):
        print(command, file=self.process.stdin, flush=True)
        return self.read_result()

    def send_shares(self, seconds, in_flight=1, rate=0):
        """Submit shares for `seconds`; return the generator's statistics and the server's `cpu_seconds`.

        `in_flight` is per connection. `rate` is the total shares per second, or 0 for no limit. Every share must be
        accepted.
        """
        self.send_command(f"start {in_flight} {rate}")
        time.sleep(WARM_UP_SECONDS)
        self.send_command("stats")
        start_cpu_seconds = self.server.process.cpu_seconds
        time.sleep(seconds)
        stats = self.send_command("stats")
        stats["cpu_seconds"] = self.server.process.cpu_seconds - start_cpu_seconds
        stats |= self.send_command("stop")
        assert stats["accepted"] == stats["replies"] > 0, stats
        assert self.server.may_drop_connections or stats["lost"] == stats["unanswered"] == 0, stats
        return stats

    def measure_tip_latency(self):
        """Generate a block; return the seconds until the first job, until the last full job, and of server CPU time."""
        self.send_command("tip")
        start_cpu_seconds, start_time = self.server.process.cpu_seconds, time.monotonic()
        self.server.node.generate_blocks()
        self.server.notify_new_block()
        tip_times = self.read_result()
        assert tip_times["full_jobs"] == self.client_count, tip_times
        return (tip_times["first_job_time"] - start_time, tip_times["last_full_job_time"] - start_time,
                self.server.process.cpu_seconds - start_cpu_seconds)
