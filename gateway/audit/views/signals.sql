CREATE VIEW signals AS
SELECT seq, time, session_id, task_id, unnest(from_json(data, '{
    "agent_id": "VARCHAR", "step": "INTEGER", "kind": "VARCHAR", "detail": "VARCHAR"
}'))
FROM facts.milestones
WHERE type = 'SIGNAL_RAISED';
