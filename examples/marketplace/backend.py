"""A marketplace's backend: it signs up a buyer and two sellers, and places orders."""

import argparse
import hashlib
import json
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
from quittance.admission.v1 import admission_pb2, admission_pb2_grpc
from quittance.admission.v1.seller_pb2 import PROTOCOL_MCP, Seller
from quittance.admission.v1.terms_pb2 import Constraint, Terms
from quittance.payments.v1 import payments_pb2, payments_pb2_grpc
from quittance.signer.v1 import signer_pb2, signer_pb2_grpc

import receipts

# Every request here is safe to repeat, since it names its record or has a request id.
RETRIES = {
    "name": [{}],
    "waitForReady": True,
    "timeout": "120s",
    "retryPolicy": {
        "maxAttempts": 5,
        "initialBackoff": "0.5s",
        "maxBackoff": "5s",
        "backoffMultiplier": 2,
        "retryableStatusCodes": ["UNAVAILABLE"],
    },
}


@dataclass(frozen=True)
class Purchase:
    """What a verified receipt says, with the output if that was paid for."""

    verdict: str
    charged: int
    output: str | None
    reason: str | None


def connect(url: str) -> grpc.Channel:
    """To `quittance up` on loopback. Anywhere else, use `grpc.secure_channel`."""
    options = [
        ("grpc.service_config", json.dumps({"methodConfig": [RETRIES]})),
        ("grpc.max_receive_message_length", 17 << 20),
    ]
    return grpc.insecure_channel(url.removeprefix("http://").rstrip("/"), options)


class Marketplace:
    def __init__(self, config_file: Path) -> None:
        config = tomllib.loads(config_file.read_text("utf-8-sig"))
        admission, payments = connect(config["admission"]), connect(config["payments"])
        self.admission = admission_pb2_grpc.AdmissionServiceStub(admission)
        self.payments = payments_pb2_grpc.PaymentsServiceStub(payments)
        self.signer = signer_pb2_grpc.SignerServiceStub(admission)
        self.token = (("authorization", f"Bearer {config['token']}"),)

    def open_account(self, name: str) -> None:
        request = payments_pb2.CreateAccountRequest(account_id=name, currency="USD")
        self.payments.CreateAccount(request, metadata=self.token)

    def deposit(self, deposit_id: str, account: str, amount: int) -> None:
        request = payments_pb2.DepositRequest(
            request_id=deposit_id, account_id=account, amount=amount
        )
        self.payments.Deposit(request, metadata=self.token)

    def register(self, seller: Seller) -> None:
        request = admission_pb2.RegisterSellerRequest(seller=seller, replace=True)
        self.admission.RegisterSeller(request, metadata=self.token)

    def trusted_keys(self) -> set[str]:
        keys = self.signer.GetKeys(signer_pb2.GetKeysRequest()).keys
        stolen = signer_pb2.KEY_STATUS_COMPROMISED
        return {key.public_key for key in keys if key.status != stolen}

    def buy(
        self, order_id: str, seller: str, tool: str, arguments: Any, terms: Terms
    ) -> Purchase:
        """Buys once for each `order_id`, however often it is called."""
        request = admission_pb2.InvokeRequest(
            request_id=order_id,
            seller=seller,
            tool=tool,
            arguments=json.dumps(arguments),
            terms=terms,
        )
        answer = self.admission.Invoke(request, metadata=self.token)
        while not answer.operation.HasField("ending"):
            answer = self.admission.Invoke(request, metadata=self.token)

        receipt = receipts.verify(answer.operation.ending.receipt, self.trusted_keys())
        if receipt["metadata"]["quittance"]["request_id"] != order_id:
            raise ValueError("the receipt is for another order")
        output = answer.output if answer.HasField("output") else None
        if output is not None and not answer.operation.ending.streamed:
            check_output(output, receipt)
        return Purchase(
            verdict=receipt["decision"]["verdict"],
            charged=receipt["metadata"]["financial"]["cost_charged"],
            output=output,
            reason=receipt["decision"].get("reason"),
        )


def check_output(output: str, receipt: dict[str, Any]) -> None:
    if hashlib.sha256(output.encode()).hexdigest() != receipt["content_hash"]:
        raise ValueError("the output is not the one that the receipt names")


def exactly(output: Any) -> Constraint:
    """A real seller would publish only the digest, and keep the output until paid."""
    return Constraint(type="output_digest_sha256", value=receipts.digest(output))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", type=Path, default="quittance-data/client.toml")
    parser.add_argument("--http", metavar="URL", required=True)
    parser.add_argument("--mcp", metavar="URL", required=True)
    parser.add_argument("--secret-file", type=Path, required=True)
    options = parser.parse_args()

    market = Marketplace(options.config)
    for name in ["alice", "bob"]:
        market.open_account(name)
    market.deposit("welcome", "alice", 1000)
    secrets = [options.secret_file.read_text("utf-8-sig")]
    market.register(
        Seller(seller_id="acme", url=options.http, payee="bob", signing_secrets=secrets)
    )
    market.register(
        Seller(seller_id="words", url=options.mcp, payee="bob", protocol=PROTOCOL_MCP)
    )

    report = {"title": "Widget sales", "quarter": "Q3", "units": 1250}
    promised, other = exactly(report), exactly(report | {"quarter": "Q4"})
    orders: list[tuple[str, str, str, Any, int, list[Constraint]]] = [
        ("report", "acme", "report", {}, 100, [promised]),
        ("report", "acme", "report", {}, 100, [promised]),
        ("wrong-report", "acme", "report", {}, 100, [other]),
        ("low-offer", "acme", "report", {}, 99, [promised]),
        ("metered", "words", "count_words", {"text": "pay only on delivery"}, 50, []),
        ("tool-error", "words", "count_words", {"text": ""}, 50, []),
    ]
    for order_id, seller, tool, arguments, price, constraints in orders:
        terms = Terms(payer="alice", price=price, constraints=constraints)
        bought = market.buy(order_id, seller, tool, arguments, terms)
        result = bought.output or bought.reason
        print(f"{order_id:12} {bought.verdict:5} {bought.charged:3}  {result}")


if __name__ == "__main__":
    main()
