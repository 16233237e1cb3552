#include "net/certificates.h"

#include <openssl/ssl.h>
#include <time.h>

#include "net/transport.h"

bool certificate_load(struct listener_settings *listener, struct error *error)
{
	if (listener->tls_certificate)
		listener->tls_context = tls_load_server_context(listener->tls_certificate, listener->tls_key, error);
	return !listener->tls_certificate || listener->tls_context;
}

bool certificates_load(struct settings *settings, struct error *error)
{
	for (size_t i = 0; i < settings->listener_count; i++)
		if (!certificate_load(&settings->listeners[i], error))
			return false;
	return true;
}

void certificates_free(struct settings *settings)
{
	for (size_t i = 0; settings && i < settings->listener_count; i++) {
		SSL_CTX_free(settings->listeners[i].tls_context);
		settings->listeners[i].tls_context = nullptr;
	}
}

bool certificate_check_dates(const struct listener_settings *listener, struct error *error)
{
	const X509 *certificate = SSL_CTX_get0_certificate(listener->tls_context);
	bool has_expired = X509_cmp_current_time(X509_get0_notAfter(certificate)) < 0;
	struct tm limit = {};
	char limit_text[32];

	if (!has_expired && X509_cmp_current_time(X509_get0_notBefore(certificate)) < 0)
		return true;
	ASN1_TIME_to_tm(has_expired ? X509_get0_notAfter(certificate) : X509_get0_notBefore(certificate), &limit);
	strftime(limit_text, sizeof limit_text, "%F %T UTC", &limit);
	return fail(error, "the TLS certificate %s %s %s, so miners that verify it cannot connect; %s",
		    listener->tls_certificate, has_expired ? "expired at" : "is not valid until", limit_text,
		    has_expired ? "renew it and reload" : "check the clock");
}

double certificate_get_expiry_time(const struct listener_settings *listener)
{
	struct tm date = {};

	ASN1_TIME_to_tm(X509_get0_notAfter(SSL_CTX_get0_certificate(listener->tls_context)), &date);
	return (double)timegm(&date);
}
