"""Properties from the class, a step and the command line, and the name of the input."""

import os

from mrjob.compat import jobconf_from_env
from mrjob.job import MRJob
from mrjob.step import MRStep


class Job(MRJob):
    JOBCONF = {"least.length": 2, "a.flag": True, "by-whom": "class", "unset": None}

    def steps(self):
        return [
            MRStep(mapper=self.words, combiner=self.once, reducer=self.places, jobconf={"by-whom": "step"})
        ]

    def words(self, _, line):
        for word in line.split():
            if len(word) >= int(jobconf_from_env("least.length")):
                yield word, jobconf_from_env("map.input.file")

    def once(self, word, files):
        assert set(files) == {os.environ["mapreduce_map_input_file"]}  # noqa: SIM112
        yield word, os.environ["map_input_file"]  # noqa: SIM112

    def places(self, word, files):
        names = ("a.flag", "by-whom", "unset", "mapred.task.is.map", "COLOUR")
        yield word, [sorted(set(files)), *map(jobconf_from_env, names)]


if __name__ == "__main__":
    Job.run()
