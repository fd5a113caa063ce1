"""What an experiment runs on: photos in their layouts, or vectors."""
