/* Error messages. The function that detects an error formats the message; the caller that handles it logs it, once.
 *
 * A message starts in lower case and has no final period. It names the parameter, the actual value and the expected
 * range, and the remedy if there is one. It never contains a password, token or key. */
#ifndef ASSAY_BASE_ERROR_H
#define ASSAY_BASE_ERROR_H

#define PRINTF_LIKE(format_index, first_index) __attribute__((format(printf, format_index, first_index)))

struct error {
	char text[1024]; /* longer messages are truncated */
};

/* The arguments may include error->text, to add context to an existing message. */
PRINTF_LIKE(2, 3) void error_set(struct error *error, const char *format, ...);

/* Sets the error and evaluates to false: `return fail(error, ...)`. A macro, because static analyzers do not inline
 * variadic functions. */
#define fail(...) (error_set(__VA_ARGS__), error_return_false())

static inline bool error_return_false(void)
{
	return false;
}

#endif
