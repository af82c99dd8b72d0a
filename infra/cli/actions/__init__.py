"""What each command does. An action gives its exit code, or raises `Refused`."""
