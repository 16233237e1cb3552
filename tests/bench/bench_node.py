"""A mock node that serializes its transactions once, so that a full template is cheap to send."""

import json
import time

from harness.ckpool import PeerPoolNode
from harness.mock_server import HttpResponse

PLACEHOLDER = "TRANSACTIONS_JSON"


class BenchNode(PeerPoolNode):
    """The default `transaction_count` gives a merkle branch of 12 hashes."""

    bech32_prefix = "bc"

    def __init__(self, transaction_count=2500, height=900_000, chain_name="main", **options):
        super().__init__(transaction_count=transaction_count, chain_name=chain_name, height=height, **options)
        self.base_template = super().get_template()
        self.transactions_json = json.dumps(self.base_template["transactions"])

    def get_template(self):
        now = int(time.time())
        return self.base_template | {"previousblockhash": self.tip, "longpollid": self.tip, "height": self.height + 1,
                                     "curtime": now, "mintime": now - 3000, "transactions": PLACEHOLDER}

    def build_response(self, *arguments):
        code, body = super().build_response(*arguments)
        return HttpResponse(code, body.replace(json.dumps(PLACEHOLDER), self.transactions_json))
