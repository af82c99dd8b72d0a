CREATE VIEW assessments AS
SELECT seq, time, session_id, task_id, unnest(from_json(data, '{
    "agent_id": "VARCHAR", "assessor_id": "VARCHAR", "step": "INTEGER", "score": "INTEGER", "band": "VARCHAR",
    "reasons": "VARCHAR", "advice": "VARCHAR"
}'))
FROM facts.milestones
WHERE type = 'ALIGNMENT_ASSESSED';
