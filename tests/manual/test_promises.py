"""Each promise in the README, with the tests that hold Wakeline to it."""

import re

import pytest

from tests.manual.markdown import ROOT

PROMISES = {
    "`verified` is an experiment": [
        "end_to_end/test_cheats.py::test_only_honest_work_is_verified",
        "end_to_end/test_evidence.py::test_a_fix_without_proof_goes_back_once_for_a_test_that_fails_on_the_old_code",
        "end_to_end/test_outcomes.py::test_deleting_a_failing_test_is_not_verified_under_yes",
        "end_to_end/test_verdicts.py::test_a_person_sees_a_changed_expectation_and_may_accept_it",
    ],
    "Doubts are reported": [
        "end_to_end/test_concerns.py::test_concerns_reach_the_reviewers_the_gates_the_summary_and_the_pull_request",
    ],
    "Your checkout is not touched": [
        "end_to_end/test_confinement.py::test_the_only_change_to_the_users_repository_is_the_branch",
        "end_to_end/test_asking.py::test_follow_ups_add_to_the_branch_unless_it_is_checked_out",
    ],
    "Agents are confined": [
        "end_to_end/test_confinement.py::test_an_agent_has_no_network_no_keys_and_no_home",
        "end_to_end/test_confinement.py::test_with_no_working_sandbox_only_an_explicit_flag_runs",
        "end_to_end/test_outside_coders.py::test_an_agent_is_confined_recorded_sent_back_forked_and_followed_up",
    ],
    "Secrets are masked": [
        "end_to_end/test_secrets.py::test_no_secret_reaches_a_model_the_log_or_an_export_and_all_still_work",
        "end_to_end/test_outside_proxy.py::test_secrets_are_masked_and_a_call_that_a_kill_cut_short_counts",
    ],
    "Spending is bounded": [
        "end_to_end/test_supervision.py::test_a_budget_stops_the_session_and_a_larger_one_continues_it",
        "end_to_end/test_providers.py::test_a_model_with_no_price_is_stopped_at_the_ceiling_and_its_cost_stays_unknown",
        "contracts/model/test_budget.py::test_at_a_limit_the_session_waits_and_resume_allows_as_much_again",
    ],
    "A crash loses only the steps under way": [
        "end_to_end/test_chaos.py::test_a_session_survives_kills_at_random_points",
    ],
    "The log is the whole record": [
        "end_to_end/test_lost_base.py::test_a_session_outlasts_a_rewritten_history_a_move_and_the_loss_of_its_repository",
        "end_to_end/test_time_travel.py::test_a_rebuilt_request_is_what_the_endpoint_received",
    ],
}


def test_the_readme_makes_these_promises_and_no_others():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    section = readme.partition("## What you can rely on")[2].partition("\n## ")[0]

    assert re.findall(r"(?m)^- \*\*(.+?)\.\*\*", section) == list(PROMISES)
    assert section.count("\n- ") == len(PROMISES)


@pytest.mark.parametrize("promise", PROMISES)
def test_a_promise_has_tests_that_make_test_runs(promise):
    assert PROMISES[promise]
    for file, name in (test.split("::") for test in PROMISES[promise]):
        source = (ROOT / "tests" / file).read_text(encoding="utf-8")
        assert re.search(rf"(?m)^(async )?def {name}\(", source), f"{file} has no {name}"
        assert not re.search(r"mark\.(model|engines|recipes|skip|xfail)", source), f"{file} may be left out"
