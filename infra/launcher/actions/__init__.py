"""What each command does, in the same groups as `cli`. An action gives its exit code, or raises `Refused`."""
