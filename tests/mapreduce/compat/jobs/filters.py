from mrjob.job import MRJob


class Job(MRJob):
    def mapper_pre_filter(self):
        return "grep -a the | tr a-z A-Z | grep -a AND"

    def mapper(self, _, line):
        for word in line.split():
            yield word, 1

    def combiner_pre_filter(self):
        return "grep -v Q"

    def reducer_pre_filter(self):
        return "grep E"

    def reducer(self, word, counts):
        yield word, sum(counts)


if __name__ == "__main__":
    Job.run()
