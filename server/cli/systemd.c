#include "cli/systemd.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/timer.h"

void systemd_notify(const char *state)
{
	const char *path = getenv("NOTIFY_SOCKET");
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	size_t length = path ? strlen(path) : 0;

	if (!length || length >= sizeof address.sun_path)
		return;
	memcpy(address.sun_path, path, length);
	if (*path == '@') /* the abstract namespace */
		address.sun_path[0] = '\0';
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return;
	sendto(fd, state, strlen(state), MSG_DONTWAIT, (struct sockaddr *)&address,
	       (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length));
	close(fd);
}

static TIMER_CALLBACK(send_keepalive, state)
{
	systemd_notify(state);
}

struct event *systemd_start_watchdog(struct event_base *base)
{
	const char *microseconds = getenv("WATCHDOG_USEC");
	double seconds = microseconds ? strtod(microseconds, nullptr) / 1e6 : 0;

	return seconds > 0 ? timer_create_periodic(base, seconds / 3, send_keepalive, "WATCHDOG=1") : nullptr;
}
