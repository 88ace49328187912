"""Holds `receipts.py` against published vectors: `python3 check_vectors.py FOLDER`."""

import json
import sys
import unittest
from pathlib import Path
from typing import Any

from receipts import canonical, verify

FOLDER = Path(sys.argv[1])


def chio_cases(name: str) -> Any:
    cases = json.loads((FOLDER / "chio" / f"{name}.json").read_bytes())["cases"]
    assert cases
    return cases


class Vectors(unittest.TestCase):
    def test_rfc_8785(self) -> None:
        for name in ["arrays", "french", "structures", "values"]:
            given, expected = (
                (FOLDER / "rfc8785" / side / f"{name}.json").read_bytes()
                for side in ["input", "output"]
            )
            self.assertEqual(canonical(json.loads(given)), expected)

    def test_canonical_json(self) -> None:
        for case in chio_cases("canonical"):
            text = canonical(json.loads(case["input_json"])).decode()
            self.assertEqual(text, case["canonical_json"])

    def test_values_beyond_the_vectors(self) -> None:
        self.assertEqual(canonical(10**20), b"100000000000000000000")
        for value in [2**64 + 1, float("nan"), "\udc00"]:
            self.assertRaises(ValueError, canonical, value)

    def test_receipts(self) -> None:
        for case in chio_cases("receipt"):
            text, expected = json.dumps(case["receipt"]), case["expected"]
            keys = [expected["signer_key_hex"]]
            self.assertRaisesRegex(ValueError, "not trusted", verify, text, [])
            if not expected["receipt_id_valid"]:
                self.assertRaisesRegex(ValueError, "its content", verify, text, keys)
            # Chio calls some others invalid too, for fields that do not go together.
            elif expected["signature_valid"]:
                self.assertEqual(verify(text, keys)["kernel_key"], keys[0])
                forged = json.dumps(case["receipt"] | {"signature": "00" * 64})
                self.assertRaisesRegex(ValueError, "signature", verify, forged, keys)
                padded = '{"tool_name": "another",' + text[1:]
                self.assertRaisesRegex(ValueError, "duplicate", verify, padded, keys)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
