-- Work that a coder found outside its task.
--
-- discovery_id: Once it is started, also its `task_id` in `tasks`.
-- status: `started`, `proposed`, `accepted` (and not yet started) or `joined`.
-- same_as, note, accepted_by: What already covers it, why it was only proposed, and who accepted it.
CREATE VIEW discoveries AS
WITH made AS (
    SELECT *, data ->> 'discovery_id' AS discovery_id FROM facts.history WHERE type = 'DISCOVERY_MADE'
), accepted AS (
    SELECT session_id, data ->> 'discovery_id' AS discovery_id, arg_min(data ->> 'by', seq) AS accepted_by
    FROM facts.history
    WHERE type = 'DISCOVERY_ACCEPTED'
    GROUP BY ALL
), started AS (
    SELECT session_id, task_id AS discovery_id, bool_and(inherited) AS before_fork
    FROM facts.history
    WHERE type = 'TASK_CREATED' AND (data ->> 'parent_id') IS NOT NULL
    GROUP BY ALL
)
SELECT
    seq, time, session_id, task_id, discovery_id,
    data ->> 'agent_id' AS agent_id,
    data ->> 'type' AS type,
    data ->> 'title' AS title,
    data ->> 'description' AS description,
    CASE
        WHEN before_fork IS NOT NULL THEN 'started'
        WHEN accepted_by IS NOT NULL THEN 'accepted'
        ELSE data ->> 'disposition'
    END AS status,
    data ->> 'same_as' AS same_as,
    data ->> 'note' AS note,
    accepted_by
FROM made
LEFT JOIN accepted USING (session_id, discovery_id)
LEFT JOIN started USING (session_id, discovery_id)
WHERE NOT inherited OR ((data ->> 'disposition') = 'proposed' AND before_fork IS NOT TRUE);
