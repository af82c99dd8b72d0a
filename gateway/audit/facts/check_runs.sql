SELECT
    seq, time, session_id, checks.check_id, checks.tree, coalesce(checks.purpose, 'suite') AS purpose, kind,
    ran.command, ran.exit_code, coalesce(ran.timed_out, false) AS timed_out, ran.cannot_run, ran.seconds,
    coalesce(checks.cached, false) AS cached,
    if(ran.counts IS NOT NULL, coalesce(ran.counts.passed, 0), NULL) AS tests_passed,
    if(ran.counts IS NOT NULL, coalesce(ran.counts.failed, 0), NULL) AS tests_failed,
    ran.failing, ran.output
FROM (
    SELECT
        seq, time, session_id,
        from_json(data, '{"check_id": "VARCHAR", "tree": "VARCHAR", "purpose": "VARCHAR", "cached": "BOOLEAN"}') AS checks,
        unnest(['test', 'lint', 'analyser', 'counterexample']) AS kind,
        from_json(unnest(data -> ['$.test', '$.lint', '$.analysis.result', '$.command']), '{
            "command": "VARCHAR", "exit_code": "BIGINT", "timed_out": "BOOLEAN", "cannot_run": "VARCHAR",
            "seconds": "DOUBLE", "counts": {"passed": "BIGINT", "failed": "BIGINT"}, "failing": ["VARCHAR"],
            "output": "VARCHAR"
        }') AS ran
    FROM batch
    WHERE type = 'CHECKS_COMPLETED'
)
WHERE ran.command IS NOT NULL
