"""Random cases for scripts/differential. Each module named ops_*.py holds generators."""
