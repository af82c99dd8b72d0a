-- A lesson, or a record of a task.
--
-- `session_id` is NULL for what a person added.
-- memory_id, project, task_id, author: Its id, and where it came from.
-- memory_type, content: A lesson's type, or `task`, and its text as it is now.
-- confirmations: How often it was saved again.
CREATE VIEW memories AS
WITH heard AS (
    FROM facts.learnt
), saved AS (
    -- A fork may record its parent's memory again, under the same id.
    FROM heard WHERE type IN ('MEMORY_SAVED', 'TASK_REMEMBERED')
    QUALIFY row_number() OVER (PARTITION BY data ->> 'memory_id' ORDER BY seq) = 1
), turns AS (
    SELECT seq, unnest((data -> 'stale')::VARCHAR[]) AS memory_id, true AS stale FROM heard
    UNION ALL SELECT seq, unnest((data -> 'fresh')::VARCHAR[]), false FROM heard
    UNION ALL SELECT seq, data ->> 'merged_into', false FROM saved
    UNION ALL SELECT seq, data ->> 'memory_id', false FROM heard
    WHERE type = 'MEMORY_REVISED' AND (data ->> 'content') IS NOT NULL
), staleness AS (
    SELECT memory_id, arg_max(stale, seq) AS stale FROM turns GROUP BY memory_id
), edits AS (
    SELECT seq, data ->> 'memory_id' AS memory_id, data FROM heard WHERE type = 'MEMORY_REVISED'
    UNION ALL SELECT seq, data ->> 'merged_into', data FROM saved WHERE (data ->> 'rewords')::BOOLEAN
), revised AS (
    SELECT
        memory_id,
        arg_max(data ->> 'content', seq) AS content,
        arg_max(data ->> 'outcome', seq) AS outcome,
        arg_max((data ->> 'is_global')::BOOLEAN, seq) AS is_global,
        arg_max((data ->> 'retired')::BOOLEAN, seq) AS retired
    FROM edits GROUP BY ALL
), confirmed AS (
    SELECT data ->> 'merged_into' AS memory_id, count(*) AS confirmations FROM saved GROUP BY ALL
)
SELECT
    seq, time, nullif(session_id, 'system') AS session_id,
    data ->> 'task_id' AS task_id,
    memory_id,
    coalesce(roots.project, data ->> 'project') AS project,
    coalesce(data ->> 'memory_type', 'task') AS memory_type,
    coalesce(revised.content, data ->> 'content', data ->> '$.record.learnings') AS content,
    data ->> '$.record.description' AS description,
    coalesce(revised.outcome, data ->> '$.record.outcome') AS outcome,
    coalesce(data ->> 'by', data ->> '$.record.agent_id') AS author,
    coalesce(confirmations, 0) AS confirmations,
    coalesce(stale, false) AS stale,
    coalesce(is_global, false) AS is_global,
    coalesce(retired, false) AS retired
FROM (SELECT *, data ->> 'memory_id' AS memory_id FROM saved WHERE (data ->> 'merged_into') IS NULL)
LEFT JOIN revised USING (memory_id)
LEFT JOIN staleness USING (memory_id)
LEFT JOIN confirmed USING (memory_id)
LEFT JOIN facts.roots ON roots.name = (data ->> 'project');
