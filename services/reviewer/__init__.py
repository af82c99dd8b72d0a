"""The reviewer: the tester's verdict on a task's checks, and a review by another coder's model.

Hears JUDGEMENT_REQUESTED, CHECKS_COMPLETED and REVIEW_REQUESTED. Says CHECKS_JUDGED and REVIEW_SUBMITTED.
"""
