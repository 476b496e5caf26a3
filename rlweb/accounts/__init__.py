"""Users, projects, API tokens and sign-in links."""
