SELECT seq, time, session_id, unnest(from_json(data, '{
    "task_id": "VARCHAR", "agent_id": "VARCHAR", "role": "VARCHAR", "model": "VARCHAR", "step": "INTEGER",
    "usage": {
        "input_tokens": "BIGINT", "output_tokens": "BIGINT",
        "cache_read_tokens": "BIGINT", "cache_write_tokens": "BIGINT"
    },
    "cost_usd": "DOUBLE", "seconds": "DOUBLE", "cut_off": "BOOLEAN", "assumed_usd": "DOUBLE"
}'), recursive := true), data ->> 'kind' AS failure
FROM batch
WHERE (type = 'agent.model_replied' AND (data ->> 'no_call') IS DISTINCT FROM 'true')
    OR (type = 'agent.model_failed' AND (data ->> 'usage') IS NOT NULL)
