"""The array of integers through which Python and the compiled loop over records talk.

A *record* is whatever the user's function is called for: a line, a row, a pair or a group. The loop takes
records from `NEXT` until it reaches `END`, the output is large enough, or a record fails. `NEXT`, `KEPT` and
`LOG_KEPT` move only when a record has succeeded, so one that fails leaves neither pairs nor counts.
"""

#: The records, as addresses or row numbers, and how many are done. While it skips, it calls no function.
NEXT, END, CALLS, IS_SKIPPING = range(4)
#: The pair block: where the next pair goes, the end of the finished records' pairs, the address from which
#: no record is begun, and the end of its room.
CURSOR, KEPT, ENOUGH, LIMIT = range(4, 8)
#: The same for the calls of `shoal.count`, each as `i64 amount, u32 size, name`, and where they start.
LOG_CURSOR, LOG_KEPT, LOG_ENOUGH, LOG_LIMIT, LOG_START = range(8, 13)
LOG_HEADER = 12
#: If the record failed only for want of room, how many bytes it would have needed so far.
NEEDED = 13
#: Whether the pairs will be grouped, so that every key needs bytes that sort.
IS_SHUFFLED = 14
#: For lines: what turns an address into an offset in the file, and the path's address, bytes and characters.
SHIFT, PATH, PATH_SIZE, PATH_LENGTH, IS_UTF8 = range(15, 20)
#: For a group: its next run and the end of its runs, the current run's value and how many of it are left,
#: and whether something has begun to iterate over the values.
RUN, RUNS_END, VALUE, REPEATS, IS_TAKEN = range(20, 25)
#: For a group that is mapped from a file: the first address whose page has not been evicted. Otherwise 0.
RESIDENT = 25
#: For rows: from here on, each column has its Arrow offset and the addresses of its three buffers.
COLUMNS, COLUMN_WORDS = 26, 4

#: A record's output is held until it has succeeded. One that adds to more than this goes to Python, which
#: streams it. So only its last pair can be of any size.
MOST_HELD_BYTES = 8 << 20
#: A mapped group is evicted in steps of this size, which is a multiple of every size of page.
EVICTED_BYTES = 4 << 20
#: Readable bytes that must follow a chunk of lines.
LINE_SPARE = 64
