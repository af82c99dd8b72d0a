-- A session, with its outcome and its own cost.
--
-- goal, repository, base_commit: What was asked, in which checkout, and from which commit.
-- status: `running`, `waiting`, `ended` or `imported`. One whose process was killed is still `running` in the log.
-- outcome: `verified`, `answered`, `unverified`, `failed` or `refused`, once it has ended.
-- ended: When it got its outcome.
-- resumes: How often it was resumed.
-- started_by, resumed_by: Who started, forked or queued it, and who resumed it last.
-- cancelled_by, cancel_reason: Who cancelled it, and why. `outcome` does not tell a cancellation from a failure.
-- parent_id: The session that it was forked from.
-- fork_seq: The last event that it inherits.
-- imported_from: The tool that made an imported run.
-- cost_usd, known_cost_usd: Its own cost, and the part of that which is known.
CREATE VIEW sessions AS
WITH beginnings AS (
    FROM facts.milestones WHERE type IN ('SESSION_STARTED', 'SESSION_FORKED', 'RUN_IMPORTED')
), endings AS (
    FROM facts.milestones WHERE type = 'SESSION_ENDED'
), cancellations AS (
    SELECT
        session_id,
        arg_max(data ->> 'by', seq) AS cancelled_by,
        arg_max(nullif(data ->> 'reason', ''), seq) AS reason
    FROM facts.milestones
    WHERE type = 'CANCEL_REQUESTED' AND task_id IS NULL
    GROUP BY session_id
), lives AS (
    SELECT
        session_id,
        arg_max(type, seq) = 'SESSION_SUSPENDED' AS waiting,
        count(*) FILTER (type = 'SESSION_RESUMED') AS resumes,
        arg_max(data ->> 'by', seq) FILTER (type = 'SESSION_RESUMED') AS resumed_by
    FROM facts.milestones
    WHERE type IN ('SESSION_RESUMED', 'SESSION_SUSPENDED')
    GROUP BY session_id
), spend AS (
    SELECT
        session_id,
        count(*) AS model_calls,
        sum(input_tokens)::BIGINT AS input_tokens,
        sum(output_tokens)::BIGINT AS output_tokens,
        total_cost(cost_usd) AS cost_usd,
        round(sum(cost_usd), 9) AS known_cost_usd
    FROM facts.replies
    GROUP BY session_id
)
SELECT
    beginnings.seq,
    beginnings.time,
    session_id,
    beginnings.data ->> 'goal' AS goal,
    beginnings.data ->> '$.repository.root' AS repository,
    beginnings.data ->> '$.repository.base_commit' AS base_commit,
    CASE
        WHEN beginnings.type = 'RUN_IMPORTED' THEN 'imported'
        WHEN endings.seq IS NOT NULL THEN 'ended'
        WHEN lives.waiting THEN 'waiting'
        ELSE 'running'
    END AS status,
    endings.data ->> 'outcome' AS outcome,
    (endings.data -> 'reasons')::VARCHAR[] AS reasons,
    endings.data ->> 'branch' AS branch,
    endings.data ->> 'commit' AS delivered_commit,
    endings.time AS ended,
    coalesce(lives.resumes, 0) AS resumes,
    beginnings.data ->> 'parent_id' AS parent_id,
    forks.fork_seq,
    beginnings.data ->> 'agent' AS imported_from,
    coalesce(spend.model_calls, 0) AS model_calls,
    coalesce(spend.input_tokens, 0) AS input_tokens,
    coalesce(spend.output_tokens, 0) AS output_tokens,
    -- Another tool's run that records no model calls was not free.
    if(spend.model_calls IS NULL AND beginnings.type <> 'RUN_IMPORTED', 0, spend.cost_usd) AS cost_usd,
    coalesce(spend.known_cost_usd, 0) AS known_cost_usd,
    beginnings.data ->> 'by' AS started_by,
    lives.resumed_by,
    cancellations.cancelled_by,
    cancellations.reason AS cancel_reason
FROM beginnings
LEFT JOIN endings USING (session_id)
LEFT JOIN cancellations USING (session_id)
LEFT JOIN lives USING (session_id)
LEFT JOIN spend USING (session_id)
LEFT JOIN facts.forks USING (session_id);
