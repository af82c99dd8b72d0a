"""Errors in the words of the dashboard, which has labelled fields and buttons where the CLI has flags."""

import re

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from wakeline.contracts.gateway import Problem
from wakeline.contracts.validation import explain
from wakeline.gateway.problems import problem_of

REMEDIES = {
    r"pass --model, or run": "fill in Model under Options, or run",
    r"use --coder (\S+), or models\.coders": r"put \1 in Coder under Options",
    r"put it back, or name another coder with --coder": "put it back in config.toml",
    r"Correct it with --test or in": "Correct the test command in",
    r"name another command with --test": "give another test command",
    r"([Nn])ame one with --test": r"\1ame one as the Test command, or in wakeline.toml",
    r"name the base with --base": "fill in Base under Options",
    r"(use|pass) --sandbox (\w+)": r"set the sandbox to \2 in config.toml",
    r"; --sandbox none runs agents unconfined": "",
    r"with --sandbox none": "without a sandbox",
    r"needs --edit-mode whole": "needs the whole edit mode",
    r"`resume --budget USD` sets a new total": "Resume it with a new budget",
    r"`resume` allows": "Resume allows",
    r"cancel the session: `wakeline cancel \S+`": "press Give up",
    r"use `wakeline follow-up`": "follow up on the session's page",
    r"finish it with `wakeline resume`": "resume it",
    r"`wakeline message` reaches its agents": "send its agents a message from their sandboxes",
    r"`wakeline queue add GOAL` does that": "add a goal first",
    r"(;|, and) `wakeline (sessions|status|replay|queue list|eval --list)[^`]*` (lists|shows) (it|them)": "",
    r"name the gate_id of the change that you approve": "its change is not waiting for approval yet",
    r"inject_tool_call needs a call: a tool and its input": "choose a tool, and give its input",
    r"(makes no calls, so) \S+": r"\1 this intervention",
    r"gate \S+ is not open: (it was answered or withdrawn).*": r"this no longer waits for an answer: \1",
    r"gate \S+ is a question": "this is a question",
}
"""By what a service tells the CLI and the API, what a page says in its place."""
FLAGGED_ADVICE = re.compile(r"; (?:[^;`'\"]* )?--[a-z][^;'\"]*$")
"""Any other advice that needs a flag is left out. A whole command, in backticks, can be run as it is, and stays."""
SUBJECTS = {
    "repo": "Repository",
    "task_type_regex": "Tasks to match",
    "min_samples": "Fewest samples",
    "budget_usd": "Budget",
    "query": "Search",
    "sql": "SQL",
}
"""For a field whose name is not its label. A form puts the label that it really has in its place."""
NAMED_FIELD = re.compile(rf"({'|'.join(SUBJECTS)})(:| is| takes) ")
PATTERNS = {
    r"\S": "it is empty",
    r"^/[^\x00]*$": "it must be a full path, which starts with /",
    r"^(/|\w+://|[\w.-]+@[\w.-]+:)[^\x00]*$": "it must be a full path, or an https address",
}


class PageProblem(Problem):
    """When a field is at fault, `detail` starts with `subject`."""

    field: str | None = None
    subject: str = ""


def page_problem(error: Exception) -> PageProblem:
    problem = problem_of(error)
    field, fault = _invalid_field(error) if isinstance(error, ValidationError) else _named_field(problem.detail)
    name = next((part for part in reversed(field.split(".")) if not part.isdigit()), "")
    subject = SUBJECTS.get(name, name.removesuffix("_id").replace("_", " ").capitalize())
    detail = as_sentence(f"{subject}: {fault}" if subject else fault)
    return PageProblem(**dict(problem) | {"detail": detail}, field=field or None, subject=subject)


def reworded(text: str) -> str:
    for advice, on_a_page in REMEDIES.items():
        text = re.sub(advice, on_a_page, text)
    return text


def as_sentence(detail: str) -> str:
    text = FLAGGED_ADVICE.sub("", reworded(detail))
    # A file's or a model's name keeps its case.
    if re.match(r"[a-z]+[ ,:]", text) and not re.match(r"[^:]*\.\w+: ", text):
        text = text[0].upper() + text[1:]
    return text if text.endswith((".", "?", "!")) else f"{text}."


def _named_field(detail: str) -> tuple[str, str]:
    if not (found := NAMED_FIELD.match(detail)):
        return "", detail
    return found[1], detail[found.end() :] if found[2] == ":" else f"it{detail[found.end(1) :]}"


def _invalid_field(error: ValidationError) -> tuple[str, str]:
    first = error.errors()[0]
    field = ".".join(map(str, first["loc"]))[:200]
    return field, _fault(first) or explain(error).removeprefix(f"{field or 'the request'}: ")


def _fault(fault: ErrorDetails) -> str | None:
    """None where the API's words suit a page too."""
    limit = next(iter(fault.get("ctx", {}).values()), "")
    match fault["type"]:
        case "missing" | "string_too_short" | "too_short":
            return "it is empty"
        case "string_pattern_mismatch":
            return PATTERNS.get(limit, "it is not in a form that this field takes")
        case "greater_than" | "greater_than_equal" | "less_than" | "less_than_equal":
            bound = {"gt": "more than", "ge": "at least", "lt": "less than", "le": "at most"}[next(iter(fault["ctx"]))]
            return f"it must be {bound} {limit:,.15g}"
        case "int_parsing" | "int_from_float" | "int_type" | "int_parsing_size":
            return "it must be a whole number"
        case "float_parsing" | "float_type" | "finite_number":
            return "it must be a number"
        case "dict_type" | "model_type":
            return "it must be a JSON object, in curly brackets"
        case "literal_error" | "enum" | "bool_parsing":
            return "it is not one of the choices"
        case "extra_forbidden":
            return "the gateway does not take it; load the page again"
        case "value_error" | "string_too_long" | "too_long" | "string_unicode":
            return None
    return "it is not valid"
