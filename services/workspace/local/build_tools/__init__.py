"""The user's settings that say where a build tool finds its packages. Each module has one tool's allow-list."""
