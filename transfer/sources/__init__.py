"""Fetching files and folders from web servers, the Hugging Face Hub and S3 into the store."""
