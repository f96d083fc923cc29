"""Running a plan, as one query or as stages of tasks."""
