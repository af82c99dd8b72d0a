CREATE VIEW model_calls AS FROM facts.replies;
