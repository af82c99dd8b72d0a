SELECT seq, time, session_id, unnest(from_json(data, '{
    "task_id": "VARCHAR", "agent_id": "VARCHAR", "call_id": "VARCHAR",
    "path": "VARCHAR", "status": "VARCHAR", "added": "BIGINT", "removed": "BIGINT", "diff": "VARCHAR"
}')), NULL::VARCHAR AS edited_by
FROM batch
WHERE type = 'agent.file_edited'
UNION ALL
SELECT
    seq, time, session_id, task_id, NULL, NULL, path,
    CASE
        WHEN contains(diff, E'\nnew file mode ') THEN 'added'
        WHEN contains(diff, E'\ndeleted file mode ') THEN 'deleted'
        WHEN diff IS NOT NULL THEN 'modified'
    END,
    len(regexp_extract_all(regexp_extract(diff, '(?s)\n@@.*'), '\n\+')),
    len(regexp_extract_all(regexp_extract(diff, '(?s)\n@@.*'), '\n-')),
    left(diff, 4000),
    edited_by
FROM (
    -- A person's edit is one event, whose diff has each file's section either whole or not at all.
    SELECT *, 'diff --git ' || list_filter(sections, lambda part: starts_with(part, 'a/' || path || ' b/'))[1] AS diff
    FROM (
        SELECT
            seq, time, session_id,
            data ->> 'task_id' AS task_id,
            data ->> 'by' AS edited_by,
            string_split(E'\n' || (data ->> 'diff'), E'\ndiff --git ') AS sections,
            unnest(data ->> '$.paths[*]') AS path
        FROM batch
        WHERE type = 'FILES_EDITED'
    )
)
