"""A table's rows as lines through another program."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing

import pyarrow as pa

from shoal.dataflow.execution.flow import Recipe
from shoal.dataflow.sql.syntax import literal, quoted
from shoal.errors import ProgramError
from shoal.formats.arrow.arrays import text_buffers
from shoal.formats.text.decoding import Chunk, TextError
from shoal.formats.text.lines import split_lines
from shoal.runtime.programs import through_program


def line_of(types: Mapping[str, str]) -> str:
    """SQL for a row as a line: its values between tabs, with nothing for a null."""
    forbidden, what = (r"[\t\n\r]", "tab or line break") if len(types) > 1 else (r"[\n\r]", "line break")
    fields = []
    for name in types:
        text = f"CAST({quoted(name)} AS VARCHAR)"
        refusal = literal(f"cannot pipe column {name!r}: a value holds a {what}, as in ")
        fields.append(
            f"CASE WHEN regexp_matches({text}, '{forbidden}') "
            f"THEN error({refusal} || to_json(left({text}, 40))) ELSE {text} END"
        )
    return f"concat({', chr(9), '.join(fields)}, chr(10))"


def piped(command: Sequence[str], success: Sequence[int], lines: Recipe) -> Iterator[pa.RecordBatch]:
    count = 0
    with closing(through_program(command, _bytes_of(lines), success=success)) as output:
        for text in output:
            try:
                found = split_lines(Chunk(0, text))
            except TextError as error:
                line = count + text.count(b"\n", 0, error.offset) + 1
                raise ProgramError(
                    f"{shlex.join(command)} wrote text that is not UTF-8, in line {line}"
                ) from None
            count += len(found)
            yield pa.RecordBatch.from_arrays([found], ["line"])


def _bytes_of(lines: Recipe) -> Iterator[memoryview]:
    for batch in lines.batches():
        offsets, text = text_buffers(batch.column(0).cast(pa.large_string()))
        yield text[offsets[0] : offsets[-1]].data
