"""The pages that the daemon serves to browsers: rendering, cookies and forms. Their handlers are operations."""
