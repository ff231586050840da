"""Study files, and what they specify."""
