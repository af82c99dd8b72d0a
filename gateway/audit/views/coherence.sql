-- A change in a session's coherence.
--
-- score: From 0 to 100.
-- pairs: The 50 most serious overlaps, each with its `relation`, `tasks` and `paths`.
-- duplicates, collisions: How many of those are of each relation.
CREATE VIEW coherence AS
SELECT
    seq, time, session_id,
    (data ->> 'score')::INTEGER AS score,
    len(list_filter(relations, lambda relation: relation = 'duplicate')) AS duplicates,
    len(list_filter(relations, lambda relation: relation = 'collision')) AS collisions,
    data -> 'overlaps' AS pairs
FROM (SELECT *, data ->> '$.overlaps[*].relation' AS relations FROM facts.milestones WHERE type = 'COHERENCE_MEASURED');
