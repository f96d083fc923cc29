"""Jobs written for mrjob, run without it. Where runners differ, its local runner is the model."""
