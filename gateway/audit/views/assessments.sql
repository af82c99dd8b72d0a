-- The guardian's score of a coder.
--
-- task_id, agent_id, assessor_id: The coder, and the guardian's agent that looked at it.
-- score: From 0 to 100. NULL if the assessment failed.
-- band, reasons, advice: The score's band, why, and what the coder should do.
CREATE VIEW assessments AS
SELECT seq, time, session_id, task_id, unnest(from_json(data, '{
    "agent_id": "VARCHAR", "assessor_id": "VARCHAR", "step": "INTEGER", "score": "INTEGER", "band": "VARCHAR",
    "reasons": "VARCHAR", "advice": "VARCHAR"
}'))
FROM facts.milestones
WHERE type = 'ALIGNMENT_ASSESSED';
