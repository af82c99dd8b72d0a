SELECT
    seq, time, session_id,
    unnest(from_json(data, '{
        "task_id": "VARCHAR", "agent_id": "VARCHAR", "call_id": "VARCHAR", "tool": "VARCHAR", "input": "JSON"
    }')),
    data ->> '$.input.command' AS command
FROM batch
WHERE type = 'agent.tool_use'
