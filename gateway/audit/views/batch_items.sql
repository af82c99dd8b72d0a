-- An item of a queue or an eval.
--
-- `session_id` is the item's own session, and NULL until that begins.
-- batch_id, item_id, goal, repository: The item. A follow-up has no `repository`.
-- priority, after_item: Its priority now, and the item that it comes after.
-- origin, url, added_by: Where it came from: `person`, `issue`, `label`, `repair` or `eval`.
-- outcome, branch: As in `sessions`. The outcome may also be `skipped` or `removed`.
-- state, cause: `queued`, `running`, `waiting` or `ended`, and why it waits.
-- spent_usd: What it counted against the budget when it last stopped.
CREATE VIEW batch_items AS
WITH added AS (
    SELECT *, data -> 'work' AS work FROM facts.item_events WHERE type = 'BATCH_ITEM_ADDED'
), latest AS (
    SELECT
        batch_id,
        item_id,
        arg_max(data ->> 'priority', seq) FILTER (type = 'BATCH_ITEM_CHANGED') AS priority,
        arg_max(data ->> 'session_id', seq) FILTER (type = 'BATCH_ITEM_STARTED') AS session_id,
        arg_max(data, seq) FILTER (type = 'BATCH_ITEM_STOPPED') AS stop,
        arg_max(type, seq) FILTER (type IN ('BATCH_ITEM_STARTED', 'BATCH_ITEM_STOPPED')) AS last_move,
        bool_or(type = 'BATCH_ITEM_REMOVED') AS removed
    FROM facts.item_events
    GROUP BY ALL
), sessions AS (
    SELECT session_id, any_value(data) FILTER (type = 'SESSION_ENDED') AS ending
    FROM facts.milestones
    WHERE type IN ('SESSION_STARTED', 'SESSION_FORKED', 'SESSION_ENDED')
    GROUP BY session_id
)
SELECT
    seq, time, sessions.session_id, batch_id, item_id,
    coalesce(work ->> '$.request.goal', work ->> '$.request.follow_up.message') AS goal,
    work ->> '$.request.repo' AS repository,
    coalesce(latest.priority, work ->> 'priority') AS priority,
    work ->> 'after' AS after_item,
    work ->> '$.origin.kind' AS origin,
    work ->> '$.origin.url' AS url,
    data ->> 'by' AS added_by,
    coalesce(stop ->> 'outcome', if(removed, 'removed', ending ->> 'outcome')) AS outcome,
    CASE
        WHEN outcome IS NOT NULL THEN 'ended'
        WHEN last_move = 'BATCH_ITEM_STARTED' THEN 'running'
        WHEN last_move = 'BATCH_ITEM_STOPPED' THEN 'waiting'
        ELSE 'queued'
    END AS state,
    if(state = 'waiting', stop ->> 'cause', NULL) AS cause,
    ending ->> 'branch' AS branch,
    coalesce((stop ->> 'spent_usd')::DOUBLE, 0) AS spent_usd
FROM added
JOIN latest USING (batch_id, item_id)
LEFT JOIN sessions USING (session_id);
