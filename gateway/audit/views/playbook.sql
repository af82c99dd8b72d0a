-- A bullet of the playbook.
--
-- `session_id` is NULL for what a person added.
-- bullet_id, project, section, text: The bullet as it is now.
-- passed, failed: The tasks whose coders were given it.
-- retired: Whether agents no longer get it.
CREATE VIEW playbook AS
WITH curated AS (
    SELECT seq, time, session_id, data ->> 'project' AS project, unnest((data -> 'changes')::JSON[]) AS change
    FROM facts.learnt WHERE type = 'PLAYBOOK_CURATED'
), changes AS (
    SELECT seq, change, (change ->> 'action') = 'remove' AS retired FROM curated
    UNION ALL
    SELECT seq, data, (data ->> 'retired')::BOOLEAN
    FROM facts.learnt WHERE type = 'BULLET_REVISED'
), latest AS (
    SELECT
        change ->> 'bullet_id' AS bullet_id,
        arg_max(change ->> 'section', seq) AS section,
        arg_max(change ->> 'text', seq) AS text,
        arg_max(retired, seq) AS retired
    FROM changes GROUP BY ALL
), tasks AS (
    FROM facts.learnt WHERE type = 'TASK_REMEMBERED'
    QUALIFY row_number() OVER (PARTITION BY data ->> 'memory_id' ORDER BY seq) = 1
), uses AS (
    SELECT
        unnest((data -> '$.shown.bullet_ids')::VARCHAR[]) AS bullet_id,
        (data ->> '$.record.outcome') = 'success' AS passed
    FROM tasks
)
SELECT
    curated.seq, time, nullif(session_id, 'system') AS session_id,
    coalesce(roots.project, curated.project) AS project, latest.bullet_id, section, text, retired,
    count(*) FILTER (uses.passed) AS passed,
    count(*) FILTER (NOT uses.passed) AS failed
FROM curated
JOIN latest ON latest.bullet_id = (change ->> 'bullet_id') AND (change ->> 'action') = 'add'
LEFT JOIN facts.roots ON roots.name = curated.project
LEFT JOIN uses ON uses.bullet_id = latest.bullet_id
GROUP BY ALL;
