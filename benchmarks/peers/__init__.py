"""Each peer's way to do the work: a module for each library, and the peers' whole processes.

A form, such as `directed(edges)`, builds the library's own graph and is not timed. A work, such as
`bfs(graph, edges)`, is timed, and returns a function that fetches its answer once the clock has stopped.
For tables and tasks the form starts a session, and a work is called as `sort(session, dataset, output)`.
"""
