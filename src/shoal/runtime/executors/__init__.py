"""Running one attempt of a task, on a thread or in a process."""
