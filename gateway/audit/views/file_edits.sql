-- A changed file, for the first 50 of a tool call or the first 100 of a person's edit.
--
-- task_id, agent_id, call_id: The call, as in `tool_calls`.
-- path, status: The file, and `added`, `modified` or `deleted`.
-- diff: Up to 4,000 characters of the diff.
-- edited_by: The person, for an edit by hand. Such a row has no agent or call, and no status or counts if its diff was
--   too long to keep.
CREATE VIEW file_edits AS FROM facts.edits;
