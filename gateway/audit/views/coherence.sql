CREATE VIEW coherence AS
SELECT
    seq, time, session_id,
    (data ->> 'score')::INTEGER AS score,
    len(list_filter(relations, lambda relation: relation = 'duplicate')) AS duplicates,
    len(list_filter(relations, lambda relation: relation = 'collision')) AS collisions,
    data -> 'overlaps' AS pairs
FROM (SELECT *, data ->> '$.overlaps[*].relation' AS relations FROM facts.milestones WHERE type = 'COHERENCE_MEASURED');
