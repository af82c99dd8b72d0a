CREATE VIEW check_commands AS FROM facts.check_runs;
