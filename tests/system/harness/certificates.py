"""Self-signed TLS certificates for tests."""

import subprocess


def make_certificate(stem, subject_alt_names="DNS:localhost,IP:127.0.0.1", key_type="ed25519"):
    """Write a self-signed STEM.crt and its STEM.key, and return both paths."""
    certificate, key = stem.with_suffix(".crt"), stem.with_suffix(".key")
    subprocess.run(["openssl", "req", "-x509", "-newkey", key_type, "-nodes", "-days", "2", "-subj", "/CN=test",
                    "-addext", f"subjectAltName={subject_alt_names}", "-out", certificate, "-keyout", key],
                   check=True, capture_output=True)
    return certificate, key
