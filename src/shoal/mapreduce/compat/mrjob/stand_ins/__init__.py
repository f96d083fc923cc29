"""What a job gets when it imports `mrjob.job` and the rest. The names in here are mrjob's."""
