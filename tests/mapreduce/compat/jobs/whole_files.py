import os
import zlib

from mrjob.job import MRJob


class Job(MRJob):
    def mapper_raw(self, path, uri):
        with open(path, "rb") as file:
            yield os.path.splitext(path)[1], [uri, zlib.crc32(file.read())]

    def reducer(self, ending, files):
        yield ending, sorted(files)


if __name__ == "__main__":
    Job.run()
