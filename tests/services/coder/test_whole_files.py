import pytest

from wakeline.services.coder.whole_files import candidates, choose, files_in, shortfall, unshown
from wakeline.services.kit.paths import PathClassifier

CART = "def total(prices):\n    return max(prices)\n"
FIXED = CART.replace("max", "sum")
EDITABLE = {"shop/cart.py": CART, "shop/tax.py": "RATE = 0.2\n"}
EXISTING = {*EDITABLE, "tests/test_cart.py", "setup.py"}


@pytest.mark.parametrize(
    "reply",
    [
        f"shop/cart.py\n```python\n{FIXED}```",
        f"### File: `shop/cart.py`\n\n```\n{FIXED}```",
        f"**/path/to/cart.py**:\n```\n{FIXED}```",
        f"```shop/cart.py\n{FIXED}```",
        f"Here is the fix:\n```python\n{FIXED}```\nTry it:\n```python\nprint(total([1]))\n```",
        f"```python\n{FIXED}",
        f"shop/cart.py\r\n```\r\n{FIXED}```\r\n",
    ],
)
def test_a_file_is_found_however_it_is_labelled(reply):
    assert files_in(reply, EDITABLE, EXISTING, cut_off=False) == {"shop/cart.py": FIXED}


def test_the_fix_wins_over_a_quote_of_the_old_file():
    reply = f"The bug is here:\n```\n{CART}```\nFixed:\n```\n{FIXED}```"

    assert files_in(reply, EDITABLE, EXISTING, cut_off=False) == {"shop/cart.py": FIXED}


@pytest.mark.parametrize("path", ["tests/test_cart.py", "setup.py", "../outside.py", "/etc/new.conf"])
def test_a_file_that_was_not_offered_is_not_overwritten(path):
    assert files_in(f"{path}\n```\nx = 1\n```", EDITABLE, EXISTING, cut_off=False) == {}


def test_a_new_file_can_be_made():
    assert files_in("shop/new.py\n```\nx = 1\n```", EDITABLE, EXISTING, cut_off=False) == {"shop/new.py": "x = 1\n"}


def test_half_a_file_is_not_written():
    assert files_in(f"shop/cart.py\n```\n{FIXED[:20]}", EDITABLE, EXISTING, cut_off=True) == {}


def test_files_are_found_through_the_failing_test_and_its_imports():
    clues = ["Fix it", "FAILED tests/test_cart.py::test_total", "from shop.cart import total"]

    assert candidates(sorted(EXISTING), clues) == ["tests/test_cart.py", "shop/cart.py"]


def test_tests_are_read_only_unless_the_goal_asks_for_tests():
    texts = {"cart.py": CART, "test_cart.py": "assert 0", "huge.py": "x" * 5000}

    shown = choose(list(texts), texts, "Make test_cart.py pass", room=1000)

    assert (list(shown.editable), list(shown.tests)) == (["cart.py"], ["test_cart.py"])
    assert "test_cart.py" in choose(list(texts), texts, "Add a test to test_cart.py", room=1000).editable


@pytest.mark.parametrize("ending", ["# ... rest of the file unchanged ...\n" + "x = 1\n" * 90, ""])
def test_a_file_with_parts_left_out_is_refused(ending):
    editable = {"cart.py": CART + "x = 1\n" * 100}

    assert "left out parts of cart.py" in shortfall({"cart.py": FIXED + ending}, editable, "Fix it")
    assert shortfall({"cart.py": FIXED + "x = 1\n" * 95}, editable, "Fix it") is None


def test_a_needed_file_that_does_not_fit_is_named():
    texts = {"huge.py": "x" * 5000, "cart.py": CART}
    shown = choose(list(texts), texts, "", room=1000)

    assert unshown(list(texts), shown, "Fix huge.py") == "huge.py"
    assert unshown(list(texts), shown, "Fix the cart") is None


def test_test_paths_say_which_files_are_locked():
    texts, sides = {"checks/cart.py": "a", "spec/rules.py": "b"}, PathClassifier(("checks/**", "!spec/"))

    shown = choose(list(texts), texts, "", 1000, sides)

    assert (list(shown.editable), list(shown.tests)) == (["spec/rules.py"], ["checks/cart.py"])
    assert candidates(list(texts), [], sides) == ["spec/rules.py"]
