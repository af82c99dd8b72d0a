SELECT seq, time, session_id, unnest(from_json(data, '{
    "task_id": "VARCHAR", "agent_id": "VARCHAR", "call_id": "VARCHAR",
    "path": "VARCHAR", "status": "VARCHAR", "added": "BIGINT", "removed": "BIGINT", "diff": "VARCHAR"
}')), NULL::VARCHAR AS edited_by
FROM batch
WHERE type = 'agent.file_edited'
UNION ALL
-- A person's edit is one event, whose diff has each file's section either whole or not at all.
SELECT seq, time, session_id, task_id, NULL, NULL, path, status, added, removed, left(diff, 4000), edited_by
FROM (
    SELECT seq, time, session_id, data ->> 'task_id' AS task_id, data ->> 'by' AS edited_by, unnest(data ->> '$.paths[*]') AS path
    FROM batch
    WHERE type = 'FILES_EDITED'
)
LEFT JOIN edited_files USING (seq, path)
