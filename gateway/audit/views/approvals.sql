-- The gates as each session knows them. `inherited` is true for one that an ancestor closed.
CREATE VIEW facts.gates AS
WITH gates AS (
    SELECT *, data ->> 'gate_id' AS gate_id FROM facts.history WHERE type = 'GATE_OPENED'
), closings AS (
    SELECT *, data ->> 'gate_id' AS gate_id FROM facts.history WHERE type IN ('GATE_ANSWERED', 'GATE_WITHDRAWN')
    QUALIFY row_number() OVER (PARTITION BY session_id, gate_id ORDER BY seq) = 1
)
SELECT
    gates.seq, gates.time, session_id, gates.task_id, gate_id,
    gates.data ->> 'kind' AS kind,
    gates.data ->> 'title' AS title,
    gates.data ->> 'text' AS text,
    gates.data ->> '$.diff.files[*].path' AS files,
    (gates.data -> 'flags')::VARCHAR[] AS flags,
    CASE
        WHEN closings.type = 'GATE_WITHDRAWN' THEN 'withdrawn'
        WHEN closings.type IS NULL THEN if(
            session_id IN (SELECT session_id FROM facts.milestones WHERE type = 'SESSION_ENDED'), 'withdrawn', 'open'
        )
        WHEN (gates.data ->> 'by_guardian')::BOOLEAN AND NOT (closings.data ->> 'approved')::BOOLEAN THEN 'rejected'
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

CREATE VIEW approvals AS
SELECT * EXCLUDE (inherited) FROM facts.gates WHERE NOT inherited;
