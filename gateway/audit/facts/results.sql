SELECT seq, time, session_id, unnest(from_json(data, '{
    "task_id": "VARCHAR", "agent_id": "VARCHAR", "call_id": "VARCHAR", "tool": "VARCHAR", "output": "VARCHAR",
    "is_error": "BOOLEAN", "exit_code": "BIGINT", "seconds": "DOUBLE", "interrupted": "BOOLEAN"
}'))
FROM batch
WHERE type = 'agent.tool_completed'
