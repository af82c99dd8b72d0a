SELECT seq, time, session_id, task_id, sandbox, use, unnest(hosts, recursive := true)
FROM (
    SELECT seq, time, session_id, unnest(from_json(data, '{
        "task_id": "VARCHAR", "sandbox": "VARCHAR", "use": "VARCHAR",
        "hosts": [{"host": "VARCHAR", "port": "INTEGER", "result": "VARCHAR", "connections": "BIGINT"}]
    }'))
    FROM batch
    WHERE type = 'HOSTS_CONTACTED'
)
