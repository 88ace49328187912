"""Digests and receipts, with no help from a Quittance server."""

import hashlib
import json
from collections.abc import Container
from decimal import Decimal
from typing import Any

import rfc8785
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey


def canonical(value: Any) -> bytes:
    """RFC 8785, except that an integer of 64 bits keeps its exact digits."""
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: key.encode("utf-16-be"))
        members = (canonical(key) + b":" + canonical(value[key]) for key in keys)
        return b"{" + b",".join(members) + b"}"
    if isinstance(value, list):
        return b"[" + b",".join(map(canonical, value)) + b"]"
    if type(value) is not int:
        return rfc8785.dumps(value)
    if -(2**63) <= value < 2**64:
        return str(value).encode()
    text = rfc8785.dumps(float(value))
    if Decimal(text.decode()) != value:
        raise ValueError("neither 64 bits nor a double can hold this integer")
    return text


def digest(value: Any) -> str:
    return hashlib.sha256(canonical(value)).hexdigest()


def verify(text: str, trusted_keys: Container[str]) -> dict[str, Any]:
    """Returns what a receipt says, or raises ValueError."""
    body: dict[str, Any] = json.loads(text, object_pairs_hook=_without_duplicates)
    receipt_id, signature = body.pop("id", None), body.pop("signature", "")
    if body.get("kernel_key") not in trusted_keys:
        raise ValueError("the receipt's key is not trusted")
    if digest(body) != receipt_id:
        raise ValueError("the receipt's id does not match its content")
    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(body["kernel_key"]))
    signed = canonical({"body": body, "id": receipt_id})
    try:
        key.verify(bytes.fromhex(signature), signed)
    except InvalidSignature:
        raise ValueError("the receipt's signature is wrong") from None
    return body


def _without_duplicates(members: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(unique := dict(members)) < len(members):
        raise ValueError("the receipt has a duplicate key")
    return unique
