-- A gate that was answered in an ancestor of this fork, follow-up or sync.
--
-- It also has the columns of `approvals`. An approved `host` gate is left out, because a fork asks again. An answer may
-- be about older code: `delivered_commits` has those that cover a commit.
-- answered_in: The session in which the gate was answered.
-- relation: What the inheriting session is to its parent: `fork`, `follow-up` or `sync`.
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
