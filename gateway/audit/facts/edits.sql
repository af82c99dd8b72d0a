SELECT seq, time, session_id, unnest(from_json(data, '{
    "task_id": "VARCHAR", "agent_id": "VARCHAR", "call_id": "VARCHAR",
    "path": "VARCHAR", "status": "VARCHAR", "added": "BIGINT", "removed": "BIGINT", "diff": "VARCHAR"
}'))
FROM batch
WHERE type = 'agent.file_edited'
