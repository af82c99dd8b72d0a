-- A tool call, with its result.
--
-- task_id, agent_id, call_id, tool: Who called what. A `call_id` is unique within its agent.
-- input: The arguments. NULL if they were not valid.
-- command: The argument of that name.
-- result_seq: The result's event. It and the columns below are NULL while there is none.
-- output: What the model was told.
-- exit_code: A command's exit code.
-- seconds: How long it ran.
-- interrupted: A crash cut it off, and its files were rolled back.
--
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
