"""What goes wrong in the assistant's second version, by the stage that is broken."""

FAULTS = {
    "query_structuring": "it reads only the first 60 characters of a report",
    "observation_resolution": "it no longer knows which check a reply answers",
    "retrieval": "a rebuild of its index stopped after three of the eight incidents",
    "evidence_pack": "its word budget for evidence was cut by two fifths",
    "frame_update": "it keeps the previous hypotheses, whatever was observed",
    "final_answer": "it presents a likely cause as certain",
}
DEFAULT_FAULT = "retrieval"
