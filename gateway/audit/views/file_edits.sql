CREATE VIEW file_edits AS FROM facts.edits;
