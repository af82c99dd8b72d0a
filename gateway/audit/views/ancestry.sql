-- Each fork with each of its ancestors, and the last event that it inherits from there.
CREATE VIEW facts.ancestry AS
WITH RECURSIVE line AS (
    SELECT session_id, parent_id AS ancestor_id, fork_seq AS until_seq FROM facts.forks
    UNION
    SELECT line.session_id, forks.parent_id, least(line.until_seq, forks.fork_seq)
    FROM line
    JOIN facts.forks ON forks.session_id = line.ancestor_id
)
FROM line;

-- The milestones as each session knows them: its own, and those that it inherits.
CREATE VIEW facts.history AS
SELECT *, false AS inherited FROM facts.milestones
UNION ALL
SELECT milestones.* REPLACE (ancestry.session_id AS session_id), true
FROM facts.milestones
JOIN facts.ancestry ON ancestry.ancestor_id = milestones.session_id AND milestones.seq <= ancestry.until_seq;
