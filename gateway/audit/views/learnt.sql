-- The memory events that count, which leaves out those of imported sessions.
CREATE VIEW facts.learnt AS
FROM facts.remembered
SEMI JOIN (
    SELECT seq, data ->> 'session' AS session_id FROM facts.remembered
    WHERE type = 'MEMORY_OPENED' AND session_id = 'system'
    UNION ALL SELECT 0, 'system'
) AS opened ON opened.session_id = remembered.session_id AND opened.seq < remembered.seq;

-- What was stored under a checkout's path belongs to the first repository that a session found there.
CREATE VIEW facts.roots AS
SELECT unnest([root, root || '/']) AS name, project
FROM (
    SELECT data ->> 'root' AS root, arg_min(data ->> 'project', seq) AS project
    FROM facts.learnt WHERE type = 'MEMORY_OPENED' GROUP BY ALL
);
