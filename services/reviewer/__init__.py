"""The reviewer: the judgement of a change by experiment, and a review by another coder's model.

Hears JUDGEMENT_REQUESTED, FINAL_JUDGEMENT_REQUESTED, CHECKS_COMPLETED and REVIEW_REQUESTED. Says CHECKS_REQUESTED,
EVIDENCE_REQUESTED, CHECKS_JUDGED, FINAL_JUDGED and REVIEW_SUBMITTED.
"""
