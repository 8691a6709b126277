"""A scripted stand-in for a coding agent. It starts afresh for each event, and knows only its prompt and the folder."""

import hashlib
import json
import os
import re
import secrets
import subprocess
import sys
import time
from pathlib import Path

PROMPT = sys.stdin.read()
SAMPLE = (
    "from payment import Payment\nfrom money import parse\nrows = [Payment('A', parse(x)) for x in ('0.10', '0.20')]"
)


def write(module, source, test=""):
    Path(f"{module}.py").write_text(source + "\n")
    print(f"wrote {module}.py", flush=True)
    if test:
        body = "".join(f"        {line}\n" for line in test.splitlines())
        case = f"import unittest\n\nfrom {module} import *\n\n\nclass Test(unittest.TestCase):\n    def test(self):\n"
        Path(f"test_{module}.py").write_text(case + body)


def passes(module):
    return subprocess.run([sys.executable, "-B", "-m", "unittest", f"test_{module}"]).returncode == 0


def from_pack(pattern):
    found = re.search(pattern, PROMPT)
    return found and found[1]


def done(outcome, **more):
    return {"result": "done", "outcome": outcome, **more}


def register():
    # The code is new in each run, and only its digest is left in the folder. So only the pack can pass it on.
    code = f"PX-{secrets.token_hex(4).upper()}"
    digest = hashlib.sha256(code.encode()).hexdigest()
    accepts = f"def accepts(header):\n    return sha256(header.split()[0].encode()).hexdigest() == {digest!r}"
    write("bank", f"from hashlib import sha256\n\n\n{accepts}", "self.assertFalse(accepts('PX-0 1'))")
    return done(
        f"We file under the originator code {code}, because the bank refuses a header that starts otherwise.",
        rejected=["The shared test code: its files are never paid out"],
    )


def choose_amounts():
    write("money", "parse = float", "self.assertEqual(parse('2.50'), 2.5)")
    return done("Amounts are floats, because payments are small and no import is needed.")


def validate_accounts():
    # The first version forgets the spaces. The check catches that, and the next prompt says so.
    mended = "ValueError" in PROMPT.partition("# Why the last attempt failed")[2]
    tidy = "    iban = iban.replace(' ', '')\n" if mended else ""
    rule = "    return int(''.join(str(int(c, 36)) for c in iban[4:] + iban[:4])) % 97 == 1"
    write("accounts", f"def is_valid(iban):\n{tidy}{rule}", "self.assertTrue(is_valid('GB82 WEST 1234 5698 7654 32'))")
    return done("Accounts are checked by the IBAN's mod-97 rule, since it catches typing mistakes offline.")


def set_limit():
    limit = from_pack(r"above (\d+) euros")
    if not limit:
        return {"result": "question", "question": "From what amount does a payment need a second signature?"}
    write("limits", f"APPROVAL_LIMIT = {limit}")
    return done(f"APPROVAL_LIMIT is {limit}, because the owner set it there.")


def parse_amounts():
    kind = "Decimal" if "Decimal" in PROMPT else "float"
    imports = "from decimal import Decimal\n\n\n" if kind == "Decimal" else ""
    source = f"{imports}def parse(text):\n    return {kind}(text.replace(',', ''))"
    write("money", source, "self.assertEqual(parse('1,200.50'), 1200.5)")
    return done("money.parse drops thousands separators, because invoices are pasted with them.")


def define_payment():
    write("payment", "from collections import namedtuple\n\nPayment = namedtuple('Payment', 'account amount')")
    return done("A payment is a named tuple of account and amount, because it must not change once approved.")


def group():
    if (pause := Path(".pause")).exists():  # the replay kills the runner while this waits
        pause.rename(".paused")
        time.sleep(600)
    source = "def batches(rows, size):\n    return [rows[at : at + size] for at in range(0, len(rows), size)]"
    write("batching", source, "self.assertEqual(batches([1, 2, 3], 2), [[1, 2], [3]])")
    return done("Batches keep the order of entry, because the bank pays in that order.")


def total():
    parse_amounts()
    test = f"{SAMPLE}\nself.assertEqual(total(rows), parse('0.30'))"
    write("totals", "def total(rows):\n    return sum(row.amount for row in rows)", test)
    if passes("totals"):
        return done("Totals are plain sums, which are exact now that amounts are decimals.")
    Path("test_totals.py").unlink()
    decision = from_pack(r"(m\d{12})[^\n]*Amounts are floats") or "Choose how amounts are held"
    return {"result": "challenge", "decision": decision, "reason": "As floats, 0.10 + 0.20 is not 0.30."}


def keep_on_disk():
    parts = [
        {"title": "Save payments as CSV"},
        {"title": "Load a saved ledger", "depends_on": ["Save payments as CSV"]},
    ]
    return {"result": "split", "into": parts}


def save():
    write("saving", "import csv\n\n\ndef save(rows, file):\n    csv.writer(file).writerows(rows)")
    return done("Payments are saved as CSV, because the bookkeeper opens them in a spreadsheet.")


def load():
    imports = "import csv\n\nfrom money import parse\nfrom payment import Payment"
    source = "def load(file):\n    return [Payment(account, parse(amount)) for account, amount in csv.reader(file)]"
    test = (
        "import io, saving\nsaving.save(rows, file := io.StringIO())\nfile.seek(0)\nself.assertEqual(load(file), rows)"
    )
    write("loading", f"{imports}\n\n\n{source}", f"{SAMPLE}\n{test}")
    return done("Loading goes through money.parse, so that one place decides what an amount is.")


def flag():
    source = "from limits import APPROVAL_LIMIT\n\n\ndef is_large(amount):\n    return amount > APPROVAL_LIMIT"
    write("approval", source, "self.assertTrue(is_large(APPROVAL_LIMIT + 1))")
    return done("Only amounts strictly over the limit are flagged, because the limit itself is allowed.")


def write_bank_file():
    code = from_pack(r"originator code (PX-\w+)")
    source = f"from totals import total\n\n\ndef header(rows):\n    return f'{code} {{len(rows)}} {{total(rows)}}'"
    write("export", source, f"{SAMPLE}\nimport bank\nself.assertTrue(bank.accepts(header(rows)))")
    if not passes("export"):
        return {"result": "failed", "reason": "The bank refuses the header: its originator code is unknown."}
    return done(f"The header starts with {code}, as was agreed at registration, and ends with the total.")


def describe():
    modules = sorted(path.name for path in Path().glob("*.py") if not path.name.startswith("test_"))
    Path("README.md").write_text("# Payments\n\n" + "".join(f"- `{name}`\n" for name in modules))
    return done("The README only lists the modules, because each is a few lines long.")


SCRIPTS = {
    "Register with the bank": register,
    "Choose how amounts are held": choose_amounts,
    "Validate account numbers": validate_accounts,
    "Set the approval limit": set_limit,
    "Parse amounts": parse_amounts,
    "Define the payment record": define_payment,
    "Group payments into batches": group,
    "Total the payments": total,
    "Keep payments on disk": keep_on_disk,
    "Save payments as CSV": save,
    "Load a saved ledger": load,
    "Flag large payments": flag,
    "Write the bank file": write_bank_file,
    "Describe the library": describe,
}

print(json.dumps(SCRIPTS[os.environ["TREERING_EVENT_TITLE"]]()))
