-- A host that a sandbox reached or was refused.
--
-- task_id, sandbox: Who connected. Planners, images, set-ups and checks have no task. A check's sandbox is `checks+`
--   and its `check_id`.
-- use: `coder`, `web_fetch`, `throwaway` (a planner's or a reviewer's), `setup`, `check` or `image` (a Dockerfile's
--   build).
-- host: NULL for a sandbox's hosts past the first 100 with that result, and for requests that the proxy refused unread.
-- port: NULL where `host` is.
-- result: `reached`, `refused`, or `unreachable` for an allowed host that did not resolve or answer, or not before the
--   sandbox stopped.
-- connections: Each plain HTTP request is one. An HTTPS connection can carry many requests.
-- last_time: When the latest was recorded.
CREATE VIEW hosts AS
SELECT
    min(seq) AS seq, min(time) AS time, session_id, task_id, sandbox, use, host, port, result,
    sum(connections)::BIGINT AS connections,
    max(time) AS last_time
FROM facts.contacts
GROUP BY ALL;
