"""Arguments that are passed through or not, and files of every kind in the task's folder."""

from pathlib import Path

from mrjob.job import MRJob
from mrjob.protocol import RawValueProtocol


class Job(MRJob):
    FILES = ["tally.py#renamed.py"]
    OUTPUT_PROTOCOL = RawValueProtocol

    def configure_args(self):
        super().configure_args()
        self.add_passthru_arg("-t", "--threshold", type=int, default=1)
        self.add_passthru_arg("--shout", action="store_true")
        self.add_file_arg("--stop", action="append")
        self.arg_parser.add_argument("--private", default="default")

    def mapper_init(self):
        import renamed

        self.letters = renamed.letters
        paths = [*self.options.stop, "lists/stop.txt", "packed/stop.txt"]
        self.stop = {word for path in paths for word in Path(path).read_text().split()}

    def mapper(self, _, line):
        words = [word for word in line.split() if word not in self.stop]
        if len(words) >= self.options.threshold:
            text = " ".join([self.options.private, *words])
            yield None, text.upper() if self.options.shout else text


if __name__ == "__main__":
    Job.run()
