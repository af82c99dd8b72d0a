"""The reviewer: judges a change by running tests (`evidence/`), and has another coder's model review it (`review/`).

Reads JUDGEMENT_REQUESTED, FINAL_JUDGEMENT_REQUESTED, CHECKS_COMPLETED and REVIEW_REQUESTED. Records CHECKS_REQUESTED,
EVIDENCE_REQUESTED, CHECKS_JUDGED, FINAL_JUDGED and REVIEW_SUBMITTED, with any counterexample that it saw fail.
"""
