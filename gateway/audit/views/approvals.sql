-- The gates as each session knows them. `inherited` is true for one that an ancestor closed.
CREATE VIEW facts.gates AS
WITH gates AS (
    SELECT time, session_id, task_id, openings.* FROM facts.history JOIN facts.openings USING (seq)
), closings AS (
    SELECT *, data ->> 'gate_id' AS gate_id FROM facts.history WHERE type IN ('GATE_ANSWERED', 'GATE_WITHDRAWN')
    QUALIFY row_number() OVER (PARTITION BY session_id, gate_id ORDER BY seq) = 1
)
SELECT
    gates.seq, gates.time, session_id, gates.task_id, gate_id, kind, title, text, files, flags,
    CASE
        WHEN closings.type = 'GATE_WITHDRAWN' THEN 'withdrawn'
        WHEN closings.type IS NULL THEN if(
            session_id IN (SELECT session_id FROM facts.milestones WHERE type = 'SESSION_ENDED'), 'withdrawn', 'open'
        )
        WHEN by_guardian AND NOT (closings.data ->> 'approved')::BOOLEAN THEN 'rejected'
        WHEN kind = 'question' THEN 'answered'
        WHEN (closings.data ->> 'approved')::BOOLEAN THEN 'approved'
        WHEN NOT (closings.data ->> 'approved')::BOOLEAN THEN 'rejected'
    END AS status,
    closings.data ->> 'by' AS answered_by,
    (closings.data ->> 'automatic')::BOOLEAN AS automatic,
    closings.data ->> 'comment' AS comment,
    closings.seq AS closed_seq,
    closings.time AS closed,
    coalesce(closings.inherited, false) AS inherited
FROM gates
LEFT JOIN closings USING (session_id, gate_id);

-- A gate, with its answer. `automatic` means that `--yes` passed it.
--
-- task_id, gate_id, kind: The gate. `kind` is `plan`, `task`, `final`, `question` or `host`.
-- files, flags: The paths in the change, and the warnings that came with it.
-- status: `open`, `approved`, `rejected`, `answered` (a question) or `withdrawn`.
-- answered_by: The named token that answered. Without one, the login name or the `by` that a client gave, which is not
--   authenticated.
-- automatic: `--yes` passed it, and no person looked.
-- comment: The reasons, or the answer.
-- closed_seq: The event that answered or withdrew it.
CREATE VIEW approvals AS
SELECT * EXCLUDE (inherited) FROM facts.gates WHERE NOT inherited;
