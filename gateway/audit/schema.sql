-- Every event, as it is stored.
--
-- id, type: The event's id and its wire name.
-- version: The version of the payload.
-- stream: The unit of ordering within the session.
-- stream_version: Its place in that stream.
-- source, causation_id: What decided it, and the last event that it had seen. Logs of 0.1.0 also have the source
--   `worker`.
-- append_end: The last event that was stored together with it.
CREATE TABLE events (
    seq BIGINT,
    id VARCHAR,
    type VARCHAR,
    version INTEGER,
    time TIMESTAMP,
    session_id VARCHAR,
    stream VARCHAR,
    stream_version BIGINT,
    source VARCHAR,
    causation_id VARCHAR,
    data JSON,
    append_end BIGINT
);

-- What the views need is parsed once, as events come in, by the files in facts/.
CREATE SCHEMA facts;

-- sum() skips NULL, and so would pass an unknown price off as free.
CREATE MACRO total_cost(cost) AS CASE WHEN count(cost) = count(*) THEN round(coalesce(sum(cost), 0), 9) END;
