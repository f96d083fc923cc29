from mrjob.job import MRJob
from mrjob.step import MRStep
from mrjob.util import cmd_line


class Job(MRJob):
    def steps(self):
        counting = 'awk \'{ print $1; print "reporter:counter:awk,lines,1" > "/dev/stderr" }\''
        return [
            MRStep(mapper_cmd=counting, combiner_cmd="sed s/e/E/", reducer_cmd=["uniq", "-c"]),
            MRStep(mapper=self.split, reducer_cmd=cmd_line(["sh", "-c", "grep -v ^1 | cat"])),
        ]

    def split(self, _, line):
        count, *word = line.split()
        yield int(count), word


if __name__ == "__main__":
    Job.run()
