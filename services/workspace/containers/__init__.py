"""The kinds `docker` and `kubernetes`. A container shares no folder with the host: all goes through the runner."""
