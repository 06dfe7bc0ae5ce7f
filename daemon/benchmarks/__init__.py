"""Models, job definitions, compatibility and results: a thin layer over artifacts and jobs."""
