-- As `ClaimResult.standing`.
CREATE MACRO facts.standing(claim) AS CASE
    WHEN claim IS NULL THEN NULL
    WHEN claim.holds IS NULL THEN 'not claimed'
    WHEN claim.holds THEN 'holds'
    WHEN claim.accepted_by IS NULL THEN 'missing'
    ELSE 'accepted'
END;

-- A commit, with its evidence and approvals, under the session that first delivered it.
--
-- An approval covers a commit if it is of a `final` gate that opened after the commit's merge, or of the task's own
-- gate with no coding since. Inherited approvals count. A plan's does not, since it showed no code. Nor does a
-- follow-up's, for what was delivered before it.
-- branch, commit_id, tree, subject: The commit as it was delivered. Signing it later changes its id, and not its tree.
-- position: Its place on the branch, from 1.
-- task_id, outcome: Its task, and the session's outcome.
-- green, kept: The claims about the branch's last commit: `holds`, `missing`, `accepted` by a person, or `not claimed`.
--   NULL if none were judged, as in 0.1.0 and some cancelled sessions.
-- shown, connected: Likewise, the claims about its own task.
-- shown_tests: The tests behind `shown`.
-- proof: The session's tests that fail before and pass now. 0.1.0 recorded this too.
-- approved_by: The people whose approval covers it. Empty if no person looked.
-- passed_by_yes: `--yes` passed a gate that covers it.
-- approval_seqs: The `closed_seq` of all those gates, in `approvals` or `inherited_approvals`.
-- reviewed_by: The models that approved the task, with no coding since.
CREATE VIEW delivered_commits AS
WITH steps AS (
    -- Deliveries, merges that made a commit, and approving reviews.
    SELECT time, session_id, type, task_id, inherited, commit_steps.*
    FROM facts.history
    JOIN facts.commit_steps USING (seq)
), deliveries AS (
    SELECT
        seq, time, session_id, inherited, branch,
        unnest(steps.commits) AS commit_id,
        generate_subscripts(steps.commits, 1)::INTEGER AS position
    FROM steps
    WHERE type = 'BRANCH_DELIVERED'
), commits AS (
    -- A follow-up delivers the earlier commits again.
    FROM deliveries QUALIFY NOT bool_or(inherited) OVER (PARTITION BY session_id, commit_id)
), bases AS (
    SELECT session_id, max(seq) AS seq FROM facts.history WHERE type = 'BASE_MOVED' GROUP BY session_id
), merges AS (
    -- A branch has a commit for each merge onto its latest base that changed anything, in their order.
    SELECT
        session_id, steps.seq, task_id, tree, commit_message AS message,
        row_number() OVER (PARTITION BY session_id ORDER BY steps.seq) AS position
    FROM steps
    LEFT JOIN bases USING (session_id)
    WHERE type = 'TASK_COMPLETED' AND steps.seq > coalesce(bases.seq, 0)
), work AS (
    -- What was approved before a coder last had the task is not what was merged.
    SELECT merges.*, coalesce(max(turns.seq), 0) AS coded_seq
    FROM merges
    LEFT JOIN (FROM facts.history WHERE type IN ('TASK_CREATED', 'TASK_ASSIGNED', 'TASK_RETURNED')) AS turns
        ON turns.session_id = merges.session_id AND turns.task_id = merges.task_id AND turns.seq < merges.seq
    GROUP BY ALL
), unshown AS (
    -- The final gate of a follow-up shows only what was not delivered before it.
    SELECT work.session_id, position, opened.seq
    FROM work
    JOIN deliveries USING (session_id, position)
    JOIN (FROM facts.history WHERE type = 'FOLLOW_UP_REQUESTED') AS asked USING (session_id)
    JOIN facts.milestones AS own ON own.seq = asked.seq
    JOIN facts.milestones AS opened ON opened.session_id = own.session_id AND opened.type = 'GATE_OPENED'
    WHERE deliveries.seq BETWEEN work.seq AND asked.seq
), approvers AS (
    SELECT
        session_id, position,
        list_sort(list(DISTINCT answered_by) FILTER (automatic IS NOT TRUE)) AS people,
        bool_or(automatic) AS automatic,
        list(closed_seq ORDER BY closed_seq) AS seqs
    FROM work
    JOIN (FROM facts.gates WHERE status = 'approved') AS gates USING (session_id)
    ANTI JOIN unshown
        ON unshown.session_id = work.session_id AND unshown.position = work.position AND unshown.seq = gates.seq
    WHERE CASE kind
        WHEN 'final' THEN gates.seq > work.seq
        WHEN 'task' THEN gates.task_id = work.task_id AND gates.seq BETWEEN coded_seq AND work.seq
    END
    GROUP BY ALL
), reviewers AS (
    SELECT session_id, position, list_sort(list(DISTINCT model)) AS models
    FROM work
    JOIN (FROM steps WHERE type = 'REVIEW_SUBMITTED') AS reviews USING (session_id, task_id)
    WHERE reviews.seq BETWEEN coded_seq AND work.seq
    GROUP BY ALL
), judged AS (
    SELECT
        work.*, outcome, proof, evidence,
        list_filter(evidence.tasks, lambda task: task.task_id = work.task_id)[-1] AS own
    FROM work
    LEFT JOIN facts.judged_endings USING (session_id)
)
SELECT
    commits.seq, time, session_id, branch, commit_id, position::INTEGER AS position, task_id, tree,
    split_part(message, chr(10), 1) AS subject,
    outcome,
    facts.standing(evidence.green) AS green,
    facts.standing(evidence.kept) AS kept,
    facts.standing(own.shown) AS shown,
    facts.standing(own.connected) AS connected,
    own.shown.tests AS shown_tests,
    proof,
    coalesce(approvers.people, []) AS approved_by,
    coalesce(approvers.automatic, false) AS passed_by_yes,
    coalesce(approvers.seqs, []) AS approval_seqs,
    coalesce(reviewers.models, []) AS reviewed_by
FROM commits
LEFT JOIN judged USING (session_id, position)
LEFT JOIN approvers USING (session_id, position)
LEFT JOIN reviewers USING (session_id, position);
