"""How a job tells rlweb what happened: events, their journal, and the thread that ships them."""
