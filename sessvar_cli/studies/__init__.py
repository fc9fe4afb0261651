"""What is built on whole experiments: tables, sweeps, analyses, reports and cluster jobs."""
