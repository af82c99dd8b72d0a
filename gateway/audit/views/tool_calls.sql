-- An invalid call has a result and no use. A call that is open at a fork can have a result in each session.
CREATE VIEW tool_calls AS
WITH known_uses AS (
    FROM facts.uses
    UNION ALL
    SELECT uses.* REPLACE (ancestry.session_id AS session_id)
    FROM facts.uses
    JOIN facts.ancestry ON ancestry.ancestor_id = uses.session_id AND uses.seq <= ancestry.until_seq
)
SELECT
    coalesce(known_uses.seq, results.seq) AS seq,
    coalesce(known_uses.time, results.time) AS time,
    session_id, results.task_id, agent_id, call_id, results.tool, input, command,
    results.seq AS result_seq, output, is_error, exit_code, seconds, interrupted
FROM facts.results
LEFT JOIN known_uses USING (session_id, agent_id, call_id)
UNION ALL BY NAME
FROM facts.uses ANTI JOIN facts.results USING (session_id, agent_id, call_id);
