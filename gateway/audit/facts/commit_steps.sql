SELECT seq, step.* EXCLUDE (verdict, withheld)
FROM (
    SELECT seq, type, from_json(data, '{
        "branch": "VARCHAR", "commits": ["VARCHAR"], "withheld": "BOOLEAN",
        "tree": "VARCHAR", "commit_message": "VARCHAR", "verdict": "VARCHAR", "model": "VARCHAR"
    }') AS step
    FROM batch
    WHERE type IN ('BRANCH_DELIVERED', 'TASK_COMPLETED', 'REVIEW_SUBMITTED')
)
WHERE CASE type
    WHEN 'BRANCH_DELIVERED' THEN step.withheld IS NOT TRUE
    WHEN 'TASK_COMPLETED' THEN step.commit_message IS NOT NULL
    ELSE step.verdict = 'approve'
END
