"""The pages that the daemon serves to browsers: signing in, and the console, whose pages are in `sections`."""
