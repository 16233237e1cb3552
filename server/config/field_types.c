#include "config/field_types.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <event2/http.h>
#include <math.h>
#include <stdio.h>

#include "base/script.h"
#include "base/text.h"
#include "config/path.h"
#include "config/string_list.h"

static constexpr size_t IDENTIFIER_BYTES_MAX = 32;
static constexpr size_t STRING_BYTES_MAX = 4096;

static bool parse_boolean(struct schema_reader *reader, const struct schema_field *, void *value, const char *text)
{
	bool *flag = value;

	*flag = strcasecmp(text, "true") == 0;
	return *flag || strcasecmp(text, "false") == 0 || schema_fail(reader, "must be true or false");
}

/* Returns NaN, which fails every range check, unless all of `text` is a finite number. */
static double parse_finite(const char *text)
{
	char *end;
	double number = strtod(text, &end);

	return end != text && !*end && isfinite(number) ? number : NAN;
}

/* The message has the value only if it is a number, because other text could be a misplaced secret. */
static bool fail_range(struct schema_reader *reader, double number, const char *expected,
		       const struct schema_field *field)
{
	if (isnan(number))
		return schema_fail(reader, "is not a decimal number; expected %s from %.15g to %.15g", expected,
				   field->min, field->max);
	return schema_fail(reader, "is %.15g; expected %s from %.15g to %.15g", number, expected, field->min,
			   field->max);
}

static bool parse_number(struct schema_reader *reader, const struct schema_field *field, void *value, const char *text)
{
	double number = *(double *)value = parse_finite(text);

	return (number >= field->min && number <= field->max) || fail_range(reader, number, "a number", field);
}

static bool parse_positive(struct schema_reader *reader, const struct schema_field *, void *value, const char *text)
{
	double number = *(double *)value = parse_finite(text);

	return number > 0 || schema_fail(reader, "must be a decimal number above 0, such as 0.5, 2 or 1e6");
}

static bool parse_integer(struct schema_reader *reader, const struct schema_field *field, void *value, const char *text)
{
	double number = parse_finite(text);
	bool has_digit_grouping = strlen(text + strcspn(text, ".")) == 4; /* "10.000" is 10000 in many locales */

	if (!(number >= field->min && number <= field->max) || number != floor(number))
		return fail_range(reader, number, "an integer", field);
	if (has_digit_grouping)
		return schema_fail(reader,
				   "is ambiguous; expected an integer without a decimal point or digit grouping");
	if (field->size == sizeof(uint16_t))
		*(uint16_t *)value = (uint16_t)number;
	else if (field->size == sizeof(unsigned))
		*(unsigned *)value = (unsigned)number;
	else
		*(int64_t *)value = (int64_t)number;
	return true;
}

static const char *skip_hex_prefix(const char *text)
{
	return strncasecmp(text, "0x", 2) == 0 ? text + 2 : text;
}

static bool read_hex32(struct schema_reader *reader, const struct schema_field *, void *value, json_t *json)
{
	/* Unquoted, 20000000 could be decimal or hex. */
	const char *text = json_is_string(json) ? json_string_value(json) : "";
	const char *digits = skip_hex_prefix(text + strspn(text, " "));
	size_t length = strcspn(digits, " ");

	return (!digits[length + strspn(digits + length, " ")] && hex_parse_uint32(value, digits, length)) ||
	       schema_fail(reader, "must be a string of 1 to 8 hex digits, such as \"1fffe000\"");
}

static bool parse_script(struct schema_reader *reader, const struct schema_field *, void *value, const char *text)
{
	const char *digits = skip_hex_prefix(text);

	return (*digits && script_parse(value, digits)) ||
	       schema_fail(reader, "must be an output script of up to %d bytes, in hex", SCRIPT_MAX);
}

/* Accepts "sha256 Fingerprint=AB:CD:...", "SHA2-256(stdin)= abcd..." and the digits alone. */
static bool parse_fingerprint(struct schema_reader *reader, const struct schema_field *, void *value, const char *text)
{
	struct fingerprint *fingerprint = value;
	const char *cursor = strchr(text, '=') ? strrchr(text, '=') + 1 : text;
	char digits[2 * sizeof fingerprint->sha256 + 2] = "";

	for (size_t length = 0; *cursor && length < sizeof digits - 1; cursor++)
		if (*cursor != ':' && *cursor != ' ')
			digits[length++] = *cursor;
	fingerprint->is_set = hex_parse(fingerprint->sha256, sizeof fingerprint->sha256, digits);
	return fingerprint->is_set || schema_fail(reader, "must be a SHA-256 digest of 64 hex digits, as printed by "
							  "`openssl x509 -noout -fingerprint -sha256`");
}

static bool parse_enum(struct schema_reader *reader, const struct schema_field *field, void *value, const char *text)
{
	unsigned count = 0;

	for (; field->choices[count]; count++) {
		if (strcasecmp(field->choices[count], text) == 0) {
			*(unsigned *)value = count;
			return true;
		}
	}
	schema_fail(reader, "has an unknown value");
	return append_suggestion(reader->error, text, field->choices, count);
}

static bool parse_string(struct schema_reader *reader, const struct schema_field *field, void *value, const char *text)
{
	size_t length = strlen(text), max_length = field->max ? (size_t)field->max : STRING_BYTES_MAX;

	if (length < (size_t)field->min)
		return schema_fail(reader, "is empty; set a value or remove the key");
	if (length > max_length)
		return schema_fail(reader, "is %zu bytes long; the maximum is %zu", length, max_length);
	for (size_t i = 0; i < length; i++)
		if ((unsigned char)text[i] < ' ' || text[i] == '\x7f')
			return schema_fail(reader, "contains a line break or another control character; remove it");
	*(char **)value = check_allocation(strdup(text));
	return true;
}

struct secret_source {
	char *file, *env;
};

static const struct schema_section secret_source_section = {
	.size = sizeof(struct secret_source),
	.fields =
		(const struct schema_field[]){
			{FIELD(secret_source, file, type_path)},
			{FIELD(secret_source, env, type_string), .min = 1},
			{},
		},
};

static bool read_secret_file(struct schema_reader *reader, const struct schema_field *field, void *value,
			     const char *path)
{
	char text[STRING_BYTES_MAX + 2];
	FILE *file = fopen(path, "re");
	size_t size = file ? fread(text, 1, sizeof text - 1, file) : 0;
	bool ok = (file && !ferror(file)) || schema_fail(reader, "cannot be read from %s: %s", path, strerror(errno));

	if (file)
		fclose(file);
	while (size > 0 && (text[size - 1] == '\n' || text[size - 1] == '\r'))
		size--;
	text[size] = '\0';
	if (ok && (size == 0 || strlen(text) != size))
		return schema_fail(reader, "cannot be read from %s: expected one line of UTF-8 text", path);
	return ok && parse_string(reader, field, value, skip_byte_order_mark(text));
}

static bool read_secret_source(struct schema_reader *reader, const struct schema_field *field, void *value,
			       const struct secret_source *source)
{
	if (!source->file == !source->env)
		return schema_fail(reader, "needs exactly one of \"file\" and \"env\"");
	if (source->file)
		return read_secret_file(reader, field, value, source->file);
	const char *text = getenv(source->env);

	return text ? parse_string(reader, field, value, text)
		    : schema_fail(reader, "cannot be read: the environment variable in its \"env\" is not set");
}

static bool read_secret(struct schema_reader *reader, const struct schema_field *field, void *value, json_t *json)
{
	struct secret_source source = {};

	if (json_is_string(json))
		return parse_string(reader, field, value, json_string_value(json));
	if (!json_is_object(json))
		return schema_fail(reader, "must be a JSON string, {\"file\": PATH} or {\"env\": NAME}");
	bool ok = schema_read(reader, &secret_source_section, &source, json) &&
		  read_secret_source(reader, field, value, &source);

	schema_release(&secret_source_section, &source);
	return ok;
}

static bool parse_identifier(struct schema_reader *reader, const struct schema_field *, void *value, const char *text)
{
	char *name = *(char **)value = check_allocation(strdup(text));
	size_t length = 0;

	for (; isalnum((unsigned char)name[length]) || name[length] == '-' || name[length] == '_'; length++)
		name[length] = (char)tolower((unsigned char)name[length]);
	return (length > 0 && length <= IDENTIFIER_BYTES_MAX && !name[length]) ||
	       schema_fail(reader, "must be 1 to %zu letters, digits, - or _", IDENTIFIER_BYTES_MAX);
}

static bool parse_path(struct schema_reader *reader, const struct schema_field *, void *value, const char *text)
{
	if (!*text)
		return schema_fail(reader, "is empty; set a path or remove the key");
	if (text[0] == '$' || (text[0] == '~' && text[1] && text[1] != '/'))
		return schema_fail(reader,
				   "starts with $VARIABLE or ~USER, which are not expanded; use an absolute path");
	*(char **)value = path_resolve(reader->base_directory, text);
	return true;
}

static void release_string(const struct schema_field *, void *value)
{
	free(*(char **)value);
}

static bool are_strings_equal(const struct schema_field *, const void *a, const void *b)
{
	return string_equal(*(char *const *)a, *(char *const *)b);
}

static bool read_string_list(struct schema_reader *reader, const struct schema_field *field, void *value, json_t *json)
{
	const struct schema_field item = {.type = &type_string, .size = sizeof(char *), .min = 1, .max = field->max};
	struct string_list *list = value;

	list->count = schema_count_items(json);
	list->items = allocate_array(list->count + 1, item.size);
	return schema_read_items(reader, &item, list->items, json);
}

static void release_string_list(const struct schema_field *, void *value)
{
	struct string_list *list = value;

	for (size_t i = 0; i < list->count; i++)
		free(list->items[i]);
	free(list->items);
}

static bool are_string_lists_equal(const struct schema_field *, const void *value_a, const void *value_b)
{
	const struct string_list *a = value_a, *b = value_b;
	bool equal = a->count == b->count;

	for (size_t i = 0; equal && i < a->count; i++)
		equal = string_equal(a->items[i], b->items[i]);
	return equal;
}

const struct field_type type_boolean = {.parse = parse_boolean};
const struct field_type type_number = {.parse = parse_number};
const struct field_type type_positive = {.parse = parse_positive};
const struct field_type type_integer = {.parse = parse_integer};
const struct field_type type_hex32 = {.read = read_hex32};
const struct field_type type_script = {.parse = parse_script};
const struct field_type type_fingerprint = {.parse = parse_fingerprint};
const struct field_type type_enum = {.parse = parse_enum};
const struct field_type type_string = {.parse = parse_string, .release = release_string, .equal = are_strings_equal};
const struct field_type type_secret = {.read = read_secret, .release = release_string, .equal = are_strings_equal};
const struct field_type type_identifier = {
	.parse = parse_identifier, .release = release_string, .equal = are_strings_equal};
const struct field_type type_path = {.parse = parse_path, .release = release_string, .equal = are_strings_equal};
const struct field_type type_string_list = {
	.read = read_string_list, .release = release_string_list, .equal = are_string_lists_equal};

static const char *const private_networks[] = {
	"127.0.0.0/8",    "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16",
	"169.254.0.0/16", "::1",        "fc00::/7",      "fe80::/10",
};

static char *copy_without_brackets(const char *host, size_t length)
{
	bool bracketed = length >= 2 && host[0] == '[' && host[length - 1] == ']';

	return check_allocation(bracketed ? strndup(host + 1, length - 2) : strndup(host, length));
}

static bool set_endpoint_address(struct endpoint *endpoint, const char *host, uint16_t port)
{
	struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = htons(port)};
	struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};

	if (inet_pton(AF_INET, strcasecmp(host, "localhost") == 0 ? "127.0.0.1" : host, &ipv4.sin_addr) == 1)
		memcpy(&endpoint->address, &ipv4, endpoint->size = sizeof ipv4);
	else if (inet_pton(AF_INET6, host, &ipv6.sin6_addr) == 1)
		memcpy(&endpoint->address, &ipv6, endpoint->size = sizeof ipv6);
	return endpoint->size != 0;
}

static bool parse_endpoint(struct schema_reader *reader, const struct schema_field *field, void *value,
			   const char *text)
{
	struct endpoint *endpoint = value;
	const char *colon = strrchr(text, ':');
	uint64_t port;

	if (colon && parse_unsigned(&port, colon + 1, UINT16_MAX) && (text[0] == '[' || strchr(text, ':') == colon)) {
		char *host = copy_without_brackets(text, (size_t)(colon - text));

		if (set_endpoint_address(endpoint, host, (uint16_t)port))
			endpoint->text = check_allocation(strdup(text));
		free(host);
	}
	return endpoint->text ||
	       schema_fail(reader,
			   "must be an IP address and a port, such as %s; enclose an IPv6 address in [brackets]",
			   field->default_json);
}

static void release_endpoint(const struct schema_field *, void *value)
{
	free(((struct endpoint *)value)->text);
}

static bool are_endpoints_equal(const struct schema_field *, const void *a, const void *b)
{
	return string_equal(((const struct endpoint *)a)->text, ((const struct endpoint *)b)->text);
}

static char *decode_percent_escapes(const char *text, size_t length)
{
	char *encoded = check_allocation(strndup(text, length));
	char *decoded = check_allocation(evhttp_uridecode(encoded, 0, nullptr));

	free(encoded);
	return decoded;
}

static void copy_url_parts(struct url *url, const struct evhttp_uri *uri)
{
	const char *host = evhttp_uri_get_host(uri), *path = evhttp_uri_get_path(uri);
	const char *query = evhttp_uri_get_query(uri), *userinfo = evhttp_uri_get_userinfo(uri);

	url->host = copy_without_brackets(host, strlen(host));
	url->port = evhttp_uri_get_port(uri) > 0 ? (uint16_t)evhttp_uri_get_port(uri) : 0;
	url->path = format_string("%s%s%s", *path ? path : "/", query ? "?" : "", query ? query : "");
	if (userinfo) {
		const char *colon = strchrnul(userinfo, ':');

		url->user = decode_percent_escapes(userinfo, (size_t)(colon - userinfo));
		url->password = *colon ? decode_percent_escapes(colon + 1, strlen(colon + 1)) : nullptr;
	}
}

static bool convert_uri(struct schema_reader *reader, struct url *url, const struct evhttp_uri *uri,
			const char *const *schemes)
{
	size_t i = 0;

	if (!uri || !evhttp_uri_get_scheme(uri) || !evhttp_uri_get_host(uri) || !*evhttp_uri_get_host(uri) ||
	    evhttp_uri_get_port(uri) == 0)
		return schema_fail(reader, "is not a URL; expected %s://HOST:PORT", schemes[0]);
	while (schemes[i] && strcasecmp(schemes[i], evhttp_uri_get_scheme(uri)) != 0)
		i++;
	if (!schemes[i])
		return schema_fail(reader, "must start with %s:// or %s://", schemes[0], schemes[1]);
	url->scheme = schemes[i];
	url->tls = i > 0 && !strstr(url->scheme, "+tcp");
	copy_url_parts(url, uri);
	return true;
}

static bool parse_url(struct schema_reader *reader, const struct schema_field *field, void *value, const char *text)
{
	char *full_url = strstr(text, "://") ? check_allocation(strdup(text))
					     : format_string("%s://%s", field->choices[0], text);
	const char *authority = strstr(full_url, "://") + 3;
	struct evhttp_uri *uri = evhttp_uri_parse(full_url);
	bool ok;

	/* A slash in a password would start the path, and the credentials before it would be logged as host and port.
	 */
	if (strchr(authority + strcspn(authority, "/?#"), '@') || (!uri && strchr(authority, '@')))
		ok = schema_fail(reader, "has an ambiguous @; move the password to the \"password\" key, and encode "
					 "any other @ as %%40");
	else
		ok = convert_uri(reader, value, uri, field->choices);
	if (uri)
		evhttp_uri_free(uri);
	free(full_url);
	return ok;
}

static void release_url(const struct schema_field *, void *value)
{
	struct url *url = value;

	free(url->host);
	free(url->path);
	free(url->display_name);
	free(url->user);
	free(url->password);
}

static bool are_urls_equal(const struct schema_field *, const void *value_a, const void *value_b)
{
	const struct url *a = value_a, *b = value_b;

	return string_equal(a->display_name, b->display_name) && string_equal(a->path, b->path);
}

/* A webhook's path is a secret, so a missing scheme must not default to unencrypted HTTP. */
static bool parse_webhook_url(struct schema_reader *reader, const struct schema_field *field, void *value,
			      const char *text)
{
	if (!strstr(text, "://"))
		return schema_fail(reader, "must start with https:// or http://");
	return parse_url(reader, field, value, text);
}

bool url_finalize(struct schema_reader *reader, struct url *url, const char *const *schemes, uint16_t default_port)
{
	if (!url->port)
		url->port = default_port;
	char *authority = format_host_port(url->host, url->port);

	url->display_name = format_string("%s://%s", schemes[url->tls], authority);
	free(authority);
	return url->port || schema_fail(reader, "has no port in its URL; expected %s://HOST:PORT", schemes[url->tls]);
}

bool url_is_loopback(const struct url *url)
{
	struct endpoint endpoint = {};

	return set_endpoint_address(&endpoint, url->host, 0) &&
	       network_is_loopback((const struct sockaddr *)&endpoint.address);
}

bool subnet_parse(struct subnet *subnet, const char *text)
{
	const char *slash = strchrnul(text, '/');
	char *host = copy_without_brackets(text, (size_t)(slash - text));
	struct endpoint endpoint = {};
	bool ok = set_endpoint_address(&endpoint, host, 0);
	unsigned address_bits = endpoint.address.ss_family == AF_INET ? 32 : 128;
	uint64_t bits = address_bits;

	free(host);
	if (!ok || (*slash && !parse_unsigned(&bits, slash + 1, address_bits)))
		return false;
	*subnet = (struct subnet){network_get_address((const struct sockaddr *)&endpoint.address),
				  128 - address_bits + (unsigned)bits};
	return true;
}

static bool add_subnet_or_alias(struct subnets *subnets, const char *text)
{
	if (strcasecmp(text, "private") != 0)
		return subnet_parse(&subnets->subnet[subnets->count++], strcasecmp(text, "any") == 0 ? "::/0" : text);
	for (size_t i = 0; i < COUNT_OF(private_networks); i++)
		(void)subnet_parse(&subnets->subnet[subnets->count++], private_networks[i]);
	return true;
}

static bool read_subnets(struct schema_reader *reader, const struct schema_field *field, void *value, json_t *json)
{
	struct subnets *subnets = value;
	struct string_list entries = {};
	bool ok = type_string_list.read(reader, field, &entries, json);

	subnets->subnet = allocate_array(entries.count * COUNT_OF(private_networks) + 1, sizeof *subnets->subnet);
	for (size_t i = 0; ok && i < entries.count; i++) {
		size_t path_length = schema_push_key(reader, "[%zu]", i);

		ok = add_subnet_or_alias(subnets, entries.items[i]) ||
		     schema_fail(reader,
				 "must be an IP address, a CIDR block such as 192.168.1.0/24, \"private\" or \"any\"");
		schema_pop_key(reader, path_length);
	}
	type_string_list.release(field, &entries);
	return ok;
}

static void release_subnets(const struct schema_field *, void *value)
{
	free(((struct subnets *)value)->subnet);
}

const struct field_type type_url = {.parse = parse_url, .release = release_url, .equal = are_urls_equal};
const struct field_type type_webhook_url = {
	.parse = parse_webhook_url, .release = release_url, .equal = are_urls_equal};
const struct field_type type_endpoint = {
	.parse = parse_endpoint, .release = release_endpoint, .equal = are_endpoints_equal};
const struct field_type type_subnets = {.read = read_subnets, .release = release_subnets};
