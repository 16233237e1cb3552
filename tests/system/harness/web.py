"""Raw HTTP requests, the members' listener, and Debian's nginx as a TLS reverse proxy."""

import base64
import collections
import contextlib
import http.client
import ssl
import urllib.parse

from .certificates import make_certificate
from .process import HOST, TIMEOUT_SECONDS, is_port_open, reserve_port, wait_until

MEMBER_SETTINGS = {"members": {"listen": f"{HOST}:0"}}

Response = collections.namedtuple("Response", "status headers text")


def send_request(url, path, method="GET", source=HOST, **headers):
    """`source` is the loopback address to connect from. The server's certificate is not checked."""
    parts, options = urllib.parse.urlsplit(url), {"timeout": TIMEOUT_SECONDS, "source_address": (source, 0)}
    if parts.scheme == "https":
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        connection = http.client.HTTPSConnection(HOST, parts.port, context=context, **options)
    else:
        connection = http.client.HTTPConnection(HOST, parts.port, **options)
    with contextlib.closing(connection):
        connection.request(method, parts.path + path, headers=headers)
        response = connection.getresponse()
        return Response(response.status, response.headers, response.read().decode())


def encode_basic_auth(password):
    return "Basic " + base64.b64encode(f"anyone:{password}".encode()).decode()


def get_member_url(pool):
    return pool.wait_for_log(r"members' pages at (http://\S+?:\d+)/")[1]


def start_nginx(processes, **urls_by_prefix):
    """Serve each URL under /PREFIX/, configured as docs/dashboard.md says. Return the proxy's URL."""
    directory, port = processes.allocate_path("nginx"), reserve_port()
    directory.mkdir()
    certificate, key = make_certificate(directory / "nginx", key_type="rsa:2048")  # Chromium has no Ed25519
    temporary_paths = "".join(f"{name}_temp_path {name};"
                              for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    locations = "".join(f"location /{prefix}/ {{ proxy_pass {url}/; }}" for prefix, url in urls_by_prefix.items())
    (directory / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
            access_log off; {temporary_paths}
            server {{
                listen {HOST}:{port} ssl; ssl_certificate {certificate}; ssl_certificate_key {key};
                proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
                {locations}
            }}
        }}""")
    process = processes.start(["nginx", "-p", directory, "-c", "nginx.conf", "-e", "stderr"])
    wait_until(lambda: is_port_open(port) or not process.is_running, "nginx to listen")
    assert process.is_running, process.log
    return f"https://{HOST}:{port}"
