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
