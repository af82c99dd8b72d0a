SELECT seq, gate.* EXCLUDE (diff), list_transform(coalesce(gate.diff.files, []), lambda file: file.path) AS files
FROM (
    SELECT seq, from_json(data, '{
        "gate_id": "VARCHAR", "kind": "VARCHAR", "title": "VARCHAR", "text": "VARCHAR", "flags": ["VARCHAR"],
        "by_guardian": "BOOLEAN", "diff": {"files": [{"path": "VARCHAR"}]}
    }') AS gate
    FROM batch
    WHERE type = 'GATE_OPENED'
)
