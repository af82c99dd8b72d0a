CREATE VIEW inherited_approvals AS
WITH relations AS (
    SELECT session_id, if(arg_min(type, seq) = 'BASE_MOVED', 'sync', 'follow-up') AS relation
    FROM facts.milestones
    WHERE type IN ('BASE_MOVED', 'FOLLOW_UP_REQUESTED')
    GROUP BY session_id
)
SELECT
    gates.* EXCLUDE (inherited),
    answers.session_id AS answered_in,
    coalesce(relations.relation, 'fork') AS relation
FROM facts.gates
JOIN facts.milestones AS answers ON answers.seq = gates.closed_seq AND answers.type = 'GATE_ANSWERED'
LEFT JOIN relations ON relations.session_id = gates.session_id
-- A fork has to ask for a host again.
WHERE gates.inherited AND NOT (gates.kind = 'host' AND gates.status = 'approved');
