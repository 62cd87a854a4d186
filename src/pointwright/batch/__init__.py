"""Running one job on many files: where the results go, who does the work, and how it resumes."""
