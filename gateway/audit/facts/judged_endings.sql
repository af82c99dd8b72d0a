SELECT session_id, unnest(from_json(data, '{
    "outcome": "VARCHAR", "proof": "JSON",
    "evidence": {
        "green": {"holds": "BOOLEAN", "accepted_by": "VARCHAR"},
        "kept": {"holds": "BOOLEAN", "accepted_by": "VARCHAR"},
        "tasks": [{
            "task_id": "VARCHAR",
            "shown": {"holds": "BOOLEAN", "accepted_by": "VARCHAR", "tests": ["VARCHAR"]},
            "connected": {"holds": "BOOLEAN", "accepted_by": "VARCHAR"}
        }]
    }
}'))
FROM batch
WHERE type = 'SESSION_ENDED'
