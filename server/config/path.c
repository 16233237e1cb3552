#include "config/path.h"

#include <libgen.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"

static const char *get_home_directory(void)
{
	const char *from_environment = getenv("HOME");

	if (from_environment && *from_environment)
		return from_environment;
	const struct passwd *user = getpwuid(geteuid());

	return user ? user->pw_dir : "/";
}

char *path_resolve(const char *directory, const char *path)
{
	if (path[0] == '~' && (path[1] == '/' || !path[1]))
		return format_string("%s%s", get_home_directory(), path + 1);
	if (path[0] == '/' || !directory || strcmp(directory, ".") == 0)
		return check_allocation(strdup(path));
	return format_string("%s/%s", directory, path);
}

char *path_make_absolute(const char *path)
{
	char *working_directory = getcwd(nullptr, 0), *absolute = path_resolve(working_directory, path);

	free(working_directory);
	return absolute;
}

char *path_resolve_in_home(const char *path)
{
	return path_resolve(get_home_directory(), path);
}

char *path_get_directory(const char *path)
{
	char *copy = check_allocation(strdup(path));
	char *directory = check_allocation(strdup(dirname(copy)));

	free(copy);
	return directory;
}
