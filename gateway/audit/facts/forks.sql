SELECT fork.session_id, fork.parent_id, events.seq AS fork_seq
FROM (
    SELECT session_id, data ->> 'parent_id' AS parent_id, data ->> 'at_id' AS at_id
    FROM batch
    WHERE type = 'SESSION_FORKED'
) AS fork
JOIN events ON events.id = fork.at_id
