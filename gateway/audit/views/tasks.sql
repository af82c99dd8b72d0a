-- A task. A new plan can use a failed task's id again, and each use is a row.
--
-- A row owns the events of its id from `seq` to `replaced_seq`.
-- depends_on: The tasks that it starts from, as last amended.
-- parent_id, duplicate_of: The task whose coder discovered it, and the one that it was dropped for.
-- plan_round: The plan that made it.
-- inherited: It was created before this session was forked.
-- replaced_seq: Where its id was used again. NULL for the current task.
-- phase: Its stage, from `pending` to `done`, `failed` or `cancelled`.
-- returns: How often it went back to its coder, for any cause.
-- takeovers: How often it was given to another coder.
-- reason: Why it failed or was cancelled.
-- ended: When it was merged, failed or was cancelled.
-- model_calls: Those of its coders, reviewers and assessors, in this session.
-- cost_usd, known_cost_usd: Their cost, and the part of that which is known.
CREATE VIEW tasks AS
WITH created AS (
    SELECT
        seq, time, session_id, task_id, inherited,
        data -> 'spec' AS planned,
        data ->> 'parent_id' AS parent_id,
        (data ->> 'round')::INTEGER AS plan_round,
        lead(seq) OVER (PARTITION BY session_id, task_id ORDER BY seq) AS replaced_seq
    FROM facts.history
    WHERE type = 'TASK_CREATED'
), moves AS (
    SELECT
        seq, time, session_id, task_id, inherited, type, data,
        type IN ('TASK_COMPLETED', 'TASK_FAILED', 'TASK_CANCELLED') AS is_end,
        CASE type
            WHEN 'TASK_MOVED' THEN data ->> 'phase'
            WHEN 'TASK_COMPLETED' THEN 'done'
            WHEN 'TASK_FAILED' THEN 'failed'
            WHEN 'TASK_CANCELLED' THEN 'cancelled'
            WHEN 'TASK_AMENDED' THEN NULL
            ELSE 'coding'
        END AS phase
    FROM facts.history
    WHERE starts_with(type, 'TASK_') AND type <> 'TASK_CREATED'
), progress AS (
    SELECT
        created.session_id,
        created.seq,
        arg_max(phase, moves.seq) AS phase,
        arg_max(CASE WHEN type = 'TASK_ASSIGNED' THEN data ->> 'model' END, moves.seq) AS model,
        arg_max(CASE WHEN type = 'TASK_AMENDED' THEN data -> 'spec' END, moves.seq) AS amended,
        arg_max(data ->> 'duplicate_of', moves.seq) AS duplicate_of,
        count(*) FILTER (type = 'TASK_RETURNED') AS returns,
        count(data ->> 'takeover') AS takeovers,
        arg_max(CASE WHEN is_end THEN data ->> 'reason' END, moves.seq) AS reason,
        -- A sync sends merged tasks through the queue again, so only the last move can be the end.
        if(arg_max(is_end, moves.seq), arg_max(moves.time, moves.seq), NULL) AS ended,
        arg_max(is_end AND moves.inherited, moves.seq) AS ended_before_fork
    FROM created
    JOIN moves USING (session_id, task_id)
    WHERE moves.seq > created.seq AND (replaced_seq IS NULL OR moves.seq < replaced_seq)
    GROUP BY created.session_id, created.seq
), spend AS (
    SELECT
        created.session_id,
        created.seq,
        count(*) AS model_calls,
        total_cost(cost_usd) AS cost_usd,
        round(sum(cost_usd), 9) AS known_cost_usd
    FROM created
    JOIN facts.replies USING (session_id, task_id)
    WHERE replies.seq > created.seq AND (replaced_seq IS NULL OR replies.seq < replaced_seq)
    GROUP BY created.session_id, created.seq
)
SELECT
    seq, time, session_id, task_id,
    coalesce(amended, planned) ->> 'title' AS title,
    (coalesce(amended, planned) -> 'depends_on')::VARCHAR[] AS depends_on,
    parent_id, duplicate_of, plan_round, inherited, replaced_seq,
    coalesce(phase, 'pending') AS phase,
    model,
    coalesce(returns, 0) AS returns,
    coalesce(takeovers, 0) AS takeovers,
    reason,
    ended,
    coalesce(model_calls, 0) AS model_calls,
    if(model_calls IS NULL, 0, cost_usd) AS cost_usd,
    coalesce(known_cost_usd, 0) AS known_cost_usd
FROM created
LEFT JOIN progress USING (session_id, seq)
LEFT JOIN spend USING (session_id, seq)
WHERE ended_before_fork IS NOT TRUE;
