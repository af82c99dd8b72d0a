-- A review by a peer or by the planner.
--
-- task_id, agent_id: The task, and the agent that reviewed it.
-- model, coder_model: The reviewer's model, and the one that the task was assigned to.
-- verdict, comments: `approve`, `rework` or `unknown`, and why.
-- criteria: Each acceptance `criterion`, whether it was `met`, and the `evidence`.
-- concerns: The doubts that it raised, as a list of texts.
-- counterexample: The reviewer's command, if Wakeline saw it fail.
CREATE VIEW reviews AS
WITH submitted AS (
    FROM facts.milestones WHERE type = 'REVIEW_SUBMITTED'
), assigned AS (
    SELECT seq, session_id, task_id, data ->> 'model' AS model FROM facts.history WHERE type = 'TASK_ASSIGNED'
)
SELECT
    submitted.seq, time, submitted.session_id, submitted.task_id,
    data ->> 'review_id' AS agent_id,
    data ->> 'stage' AS stage,
    data ->> 'model' AS model,
    assigned.model AS coder_model,
    data ->> 'verdict' AS verdict,
    data ->> 'comments' AS comments,
    data -> 'criteria' AS criteria,
    coalesce(data -> 'concerns', '[]') AS concerns,
    data ->> '$.counterexample.command' AS counterexample
FROM submitted
ASOF LEFT JOIN assigned USING (session_id, task_id, seq);
