"""A well-formed diagnostic frame, to vary."""


def hypothesis(id_, text, **changes):
    defaults = {"status": "active", "source": "primary_incident", "confidence": "medium"}
    return {"id": id_, "text": text, **defaults, **changes}


POOL = hypothesis("h1", "The connection pool is exhausted")
LOCK = hypothesis("h2", "A migration holds a table lock")


def frame(**changes):
    return {
        "problem_understanding": "Checkout times out",
        "similar_practical_context": "An earlier pool exhaustion",
        "hypotheses": [POOL, LOCK],
        "first_check": "Check the pool usage on node-1",
        "result_interpretation": {"supports_primary_if": "It is full", "supports_competing_if": "It is idle"},
        "competing_interpretation": "A lock would look alike",
    } | changes
