-- An intervention, with its result.
--
-- task_id, steering_id, kind, text: What was said, and to which task.
-- level: `nudge`, `rollback` or `ask`.
-- issued_by, cause: Who sent it, and the signal or `assessment` behind it. A person's has no cause.
-- call: The `tool` and `input` of an injected call.
-- read_seq: Where a coder first read it.
-- result: `recovered`, `failed` or `unknown`. NULL while it is too early to tell.
-- steps: The calls between reading it and that result.
CREATE VIEW interventions AS
WITH steering AS (
    SELECT *, data ->> 'steering_id' AS steering_id FROM facts.milestones WHERE starts_with(type, 'STEERING_')
), sequels AS (
    SELECT
        session_id,
        steering_id,
        min(seq) FILTER (type = 'STEERING_ACKNOWLEDGED') AS read_seq,
        any_value(data) FILTER (type = 'STEERING_RESOLVED') AS resolution
    FROM steering
    GROUP BY ALL
)
SELECT
    seq, time, session_id, task_id, steering_id,
    data ->> 'kind' AS kind,
    data ->> 'level' AS level,
    data ->> 'cause' AS cause,
    data ->> 'by' AS issued_by,
    data ->> 'text' AS text,
    (data ->> 'call')::JSON AS call,
    read_seq,
    coalesce(resolution ->> 'result', if(
        session_id IN (SELECT session_id FROM facts.milestones WHERE type = 'SESSION_ENDED'), 'unknown', NULL
    )) AS result,
    (resolution ->> 'steps')::INTEGER AS steps,
    (resolution ->> 'recovery_seconds')::DOUBLE AS recovery_seconds
FROM steering
JOIN sequels USING (session_id, steering_id)
WHERE type = 'STEERING_ISSUED';

-- A kind of intervention, with its record over all sessions.
--
-- kind: One of the five interventions.
-- success_percent: The share that recovered, of those that recovered or failed. NULL if there are none.
-- mean_recovery_seconds: Over those that recovered.
CREATE VIEW intervention_rates AS
SELECT
    kind,
    count(*) AS issued,
    count(*) FILTER (result = 'recovered') AS recovered,
    count(*) FILTER (result = 'failed') AS failed,
    round_even(100 * recovered / nullif(recovered + failed, 0), 0)::INTEGER AS success_percent,
    round(avg(recovery_seconds), 3) AS mean_recovery_seconds
FROM interventions
GROUP BY kind;
