CREATE VIEW hosts AS
SELECT
    min(seq) AS seq, min(time) AS time, session_id, task_id, sandbox, use, host, port, result,
    sum(connections)::BIGINT AS connections,
    max(time) AS last_time
FROM facts.contacts
GROUP BY ALL;
