"""How a project has arranged the charts of its runs."""
