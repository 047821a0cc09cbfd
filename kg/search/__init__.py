"""Scenario search and named queries. Nothing here imports pandas, which takes longer than most searches."""
