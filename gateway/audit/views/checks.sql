CREATE VIEW checks AS
SELECT seq, time, session_id, task_id, unnest(from_json(data, '{
    "attempt": "INTEGER", "stage": "VARCHAR",
    "judgement": {
        "passed": "BOOLEAN", "suite_green": "BOOLEAN", "summary": "VARCHAR",
        "broken": ["VARCHAR"], "fixed": ["VARCHAR"], "still_failing": ["VARCHAR"],
        "weakened": ["VARCHAR"], "flags": ["VARCHAR"]
    }
}'), max_depth := 2)
FROM facts.milestones
WHERE type = 'CHECKS_JUDGED';
