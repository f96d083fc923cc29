"""The work that is timed: Shoal's calls, users' programs, and jobs that run as whole processes."""
