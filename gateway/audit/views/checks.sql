-- A verdict on a change's tests and lint. Each list holds its first 50 tests.
--
-- attempt: Rises each time that its coder gets it.
-- stage: `task` for its own tree, or `merge` for the merged one.
-- passed, suite_green: The change is acceptable; the whole test command passes.
-- summary: The evidence, in words.
-- broken, fixed, still_failing: Tests, against the tree that it started from.
-- weakened, flags: Why Kept does not hold, and what else a person should look at.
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
