-- A model's reply, or a failed call that may have been billed.
--
-- Every failure, billed or not, is also an `agent.model_failed` in `events`.
-- task_id, agent_id, role, model: Who asked which model.
-- input_tokens, output_tokens, cache_read_tokens, cache_write_tokens: Input includes the cached tokens.
-- cost_usd, seconds: Its price, and how long it took.
-- cut_off: It stopped at the token limit.
-- assumed_usd: What the limits counted in place of an unknown price.
-- failure: The kind of failure. NULL for a reply.
CREATE VIEW model_calls AS FROM facts.replies;
