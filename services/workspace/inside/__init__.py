"""The runner that stays alive in a sandbox. It has only the standard library, and imports little, to stay small."""
