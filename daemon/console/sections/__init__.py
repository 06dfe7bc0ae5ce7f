"""The console's pages, by what they are about. Importing a module adds its pages to the operation table."""
