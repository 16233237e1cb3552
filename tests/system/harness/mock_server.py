"""A JSON-RPC server over HTTP, as in Bitcoin Core, with fault injection."""

import collections
import contextlib
import http.server
import json
import math
import socket
import threading

from .nodes import RpcError
from .process import HOST, reserve_port

METHOD_NOT_FOUND = -32601
ZERO_HASH = "0" * 64

# The parameters with which Assay probes whether it may call each method.
PROBE_PARAMS = {"getblockheader": [ZERO_HASH, True], "validateaddress": [""], "submitblock": ["00"],
                "submitauxblock": [ZERO_HASH, "00"], "getblock": [ZERO_HASH, False], "preciousblock": [ZERO_HASH]}

HttpResponse = collections.namedtuple("HttpResponse", "code body", defaults=[""])  # sent verbatim, such as a 503
RpcResult = collections.namedtuple("RpcResult", "value")  # returned without executing the call
HANG = "hang"  # no reply until the faults are cleared
DROP_REQUEST = "drop request"  # the connection closes before the call executes
DROP_REPLY = "drop reply"  # the connection closes after the call executes


class RpcHandler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.owner.connections.add(self.connection)
        with contextlib.suppress(OSError):
            super().handle()
        self.server.owner.connections.discard(self.connection)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        response = self.server.owner.handle_request(json.loads(body), self.headers["Authorization"])
        if response is None:
            self.close_connection = True
            return
        response_body = response.body.encode()
        self.server.owner.record_reply(response_body)
        self.send_response(response.code)
        self.send_header("Content-Length", str(len(response_body)))
        self.end_headers()
        self.wfile.write(response_body)

    def log_message(self, *_arguments):
        pass


class RpcServer:
    """The attribute rpc_NAME handles the call NAME, with `condition` locked."""

    def __init__(self):
        self.host, self.port = HOST, reserve_port()
        self.url = f"http://{HOST}:{self.port}"
        self.condition = threading.Condition()
        self.calls = collections.defaultdict(list)  # method name -> the params of each call
        self.probed_methods = set()  # a probe is not in `calls`, and only a fault of every method applies to it
        self.forbidden_methods = set()  # these get status 403, as if rpcwhitelist lacked them
        self.batch_sizes = []
        self.authorization = None  # if set, any other Authorization header gets status 401
        self.json_rpc_2 = False  # answer as Bitcoin Core 28 does to "jsonrpc": "2.0"
        self.faults = {}
        self.connections = set()
        self.server = None

    def start(self):
        self.server = http.server.ThreadingHTTPServer((self.host, self.port), RpcHandler)
        self.server.owner = self
        threading.Thread(target=self.server.serve_forever, args=(0.05,), daemon=True).start()

    def stop(self):
        if self.server:
            self.server.shutdown()
            self.server.server_close()
            self.server = None
        self.drop_connections()
        with self.condition:
            self.condition.notify_all()

    def close(self):
        self.stop()

    def record_reply(self, body):
        """A hook that runs immediately before `body` is sent."""

    def drop_connections(self):
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def inject_fault(self, fault, method="*", count=math.inf):
        """Apply `fault` to the next `count` calls of `method`, which is "proposal" for a block proposal.

        `fault` is an RpcError, an HttpResponse, an RpcResult, HANG, DROP_REQUEST or DROP_REPLY.
        """
        with self.condition:
            self.faults[method] = fault, count
            self.condition.notify_all()

    def clear_faults(self):
        with self.condition:
            self.faults.clear()
            self.condition.notify_all()

    def consume_fault(self, method):
        key = method if self.has_fault(method) else "*"
        if not self.has_fault(key):
            return None
        fault, count = self.faults[key]
        self.faults[key] = fault, count - 1
        return fault

    def has_fault(self, method):
        return self.faults.get(method, (None, 0))[1] > 0

    def handle_request(self, request, authorization):
        """Return an HttpResponse, or None to close the connection."""
        if self.authorization not in (None, authorization):
            return HttpResponse(401)
        if not isinstance(request, list):
            return self.handle_call(request)
        self.batch_sizes.append(len(request))
        bodies = []
        for response in map(self.handle_call, request):
            if response is None or not response.body.startswith("{"):  # a failure of the whole request
                return response
            bodies.append(response.body)
        return HttpResponse(200, f"[{','.join(bodies)}]")

    def handle_call(self, request):
        method, params = request["method"], request.get("params") or []
        if method in self.forbidden_methods:
            return HttpResponse(403)
        is_probe = params == PROBE_PARAMS.get(method)
        if method == "getblocktemplate" and params and params[0].get("mode") == "proposal":
            method = "proposal"
        with self.condition:
            if is_probe:
                self.probed_methods.add(method)
            else:
                self.calls[method].append(params)
            fault = self.consume_fault("*" if is_probe else method)
            if fault is HANG:
                self.condition.wait_for(lambda: not self.faults or not self.server)
            if fault is DROP_REQUEST or not self.server:
                return None
            if isinstance(fault, HttpResponse):
                return fault
            if is_probe and hasattr(self, f"rpc_{method}"):
                fault = RpcError(-8, "Invalid parameter")
            response = self.build_response(request, method, params, fault)
        return None if fault is DROP_REPLY else response

    def build_response(self, request, method, params, fault):
        try:
            if isinstance(fault, RpcError):
                raise fault
            if not isinstance(fault, RpcResult) and not hasattr(self, f"rpc_{method}"):
                raise RpcError(METHOD_NOT_FOUND, "Method not found")
            result = fault.value if isinstance(fault, RpcResult) else getattr(self, f"rpc_{method}")(*params)
            code, body = 200, {"result": result}
        except RpcError as error:
            code = 404 if error.code == METHOD_NOT_FOUND else 500
            body = {"error": {"code": error.code, "message": error.message}}
        if self.json_rpc_2:
            return HttpResponse(200, json.dumps({"jsonrpc": "2.0", **body, "id": request.get("id")}))
        return HttpResponse(code, json.dumps({"result": None, "error": None, **body, "id": request.get("id")}))
