-- A signal that the guardian raised.
--
-- task_id, agent_id: Whose steps raised it.
-- step: How many calls the task's agents had made.
-- kind, detail: The signal, and its evidence.
CREATE VIEW signals AS
SELECT seq, time, session_id, task_id, unnest(from_json(data, '{
    "agent_id": "VARCHAR", "step": "INTEGER", "kind": "VARCHAR", "detail": "VARCHAR"
}'))
FROM facts.milestones
WHERE type = 'SIGNAL_RAISED';
