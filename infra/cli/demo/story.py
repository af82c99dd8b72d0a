"""What the scripted model says: two tasks side by side, one of them sent back, and a third that needs both.

For any other goal, such as the tutorial's, it plans only the first task.
"""

import re
from pathlib import Path

from wakeline.cli.demo.endpoint import ChatMessage, ChatRequest, call

GOAL = "Stop losing a cent in prices, add percentage discounts, and print a receipt that uses both"

_RUN_TESTS = call("Bash", command="python3 -m unittest discover -v")
_PLAN = [
    {
        "id": "cents",
        "kind": "fix",
        "title": "Stop losing a cent when a price is read",
        "description": "to_cents('19.99') gives 1998, because it truncates a float. Fix it in till/money.py.",
        "acceptance": ["to_cents('19.99') is 1999"],
        "must_pass": ["test_no_cent_is_lost"],
        "files": ["till/money.py"],
    },
    {
        "id": "discount",
        "kind": "feat",
        "title": "Add percentage discounts",
        "description": "Add discounted(cents, percent) in till/discount.py, with tests.",
        "acceptance": ["A percentage below 0 or above 100 is refused"],
        "files": ["till/discount.py", "tests/test_discount.py"],
    },
    {
        "id": "receipt",
        "kind": "feat",
        "title": "Print a receipt",
        "description": "Add receipt(prices, percent_off) in till/receipt.py, with a test.",
        "acceptance": ["The receipt has a line for each item, and the discounted total"],
        "depends_on": ["cents", "discount"],
        "files": ["till/receipt.py", "tests/test_receipt.py"],
    },
]
_REVIEWED = {
    "cents": ("till/money.py", r"Decimal\(price\)|round\(", "to_cents still truncates a float."),
    "discount": ("till/discount.py", "raise ValueError", "A discount of 150% gives a negative price. Refuse it."),
    "receipt": ("till/receipt.py", r"discounted\(sum\(", "The total is not discounted."),
}
"""For each task: the file that its reviewers read, a pattern to find there, and what they say if it is missing."""
_INSIGHTS = [{"section": "coding_style", "text": "Refuse an argument that is out of range with ValueError."}]


def reply(asked: ChatRequest) -> ChatMessage:
    if "submit_plan" in asked.tools:
        return _plan(asked)
    if "submit_review" in asked.tools and asked.task in _REVIEWED:
        return _review(asked, *_REVIEWED[asked.task])
    if "submit_reflection" in asked.tools:
        return call("submit_reflection", insights=_INSIGHTS)
    if asked.role == "coder" and asked.task in _CODERS:
        return _code(asked)
    return {"content": "The demo's script has no reply to this."}


def _plan(asked: ChatRequest) -> ChatMessage:
    if asked.turn == 0:
        return call("Read", file_path="till/money.py")
    if GOAL not in str(asked.messages):
        return call("submit_plan", tasks=_PLAN[:1], summary="One small fix, which a failing test already covers.")
    return call(
        "submit_plan", tasks=_PLAN, summary="The fix and the discounts are independent. The receipt needs both."
    )


def _code(asked: ChatRequest) -> ChatMessage:
    steps, turn = _CODERS[str(asked.task)](), asked.turn
    if asked.task == "cents" and (since := asked.turns_since("round()")) is not None:
        steps, turn = _fix_cents_by_rounding(), since
    return steps[min(turn, len(steps) - 1)]


def _review(asked: ChatRequest, path: str, wanted: str, complaint: str) -> ChatMessage:
    if asked.messages[-1]["role"] != "tool":
        return call("Read", file_path=path)
    found = re.search(wanted, str(asked.messages[-1]["content"]))
    met, evidence = found is not None, f"{path} has `{found[0]}`" if found else f"{path} does not do it"
    (task,) = (task for task in _PLAN if task["id"] == asked.task)
    criteria = [{"criterion": criterion, "met": met, "evidence": evidence} for criterion in task["acceptance"]]
    verdict, comments = ("approve", "It does what the task asks.") if met else ("rework", complaint)
    return call("submit_review", verdict=verdict, comments=comments, criteria=criteria)


def _write(path: str, *parts: str) -> ChatMessage:
    folder = Path(__file__).with_name("written")
    content = "".join((folder / f"{part}.py.txt").read_text(encoding="utf-8") for part in parts)
    return call("Write", file_path=path, content=content)


def _fix_cents() -> list[ChatMessage]:
    old = "def to_cents(price: str) -> int:\n    return int(float(price) * 100)"
    new = "from decimal import Decimal\n\n\n" + old.replace("float", "Decimal")
    return [
        _RUN_TESTS,
        call("Read", file_path="till/money.py"),
        call("Edit", file_path="till/money.py", old_string=old, new_string=new),
        _RUN_TESTS,
        call("finish", summary="Read prices as decimals. As a float, 19.99 * 100 falls just short of 1999."),
    ]


def _fix_cents_by_rounding() -> list[ChatMessage]:
    return [
        call("Read", file_path="till/money.py"),
        _write("till/money.py", "money_rounded"),
        _RUN_TESTS,
        call("finish", summary="Round to the nearest cent, as asked."),
    ]


def _add_discounts() -> list[ChatMessage]:
    run_own_tests = call("Bash", command="python3 -m unittest -v tests.test_discount")
    guard = '    if not 0 <= percent <= 100:\n        raise ValueError(f"not a percentage: {percent}")\n'
    return [
        _write("till/discount.py", "discount"),
        _write("tests/test_discount.py", "test_discount"),
        run_own_tests,
        call("finish", summary="Add discounted(), which rounds in the customer's favour."),
        call("Edit", file_path="till/discount.py", old_string="    return", new_string=f"{guard}    return"),
        _write("tests/test_discount.py", "test_discount", "test_discount_range"),
        run_own_tests,
        call("finish", summary="Add discounted(), which rounds down and refuses a percentage outside 0 to 100."),
    ]


def _add_receipt() -> list[ChatMessage]:
    return [
        call("Grep", pattern="^def ", path="till"),
        _write("till/receipt.py", "receipt"),
        _write("tests/test_receipt.py", "test_receipt"),
        _RUN_TESTS,
        call("finish", summary="Add receipt(), which lists the items and the total after the discount."),
    ]


_CODERS = {"cents": _fix_cents, "discount": _add_discounts, "receipt": _add_receipt}
