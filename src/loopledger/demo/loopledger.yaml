# The demo's project file. It has no judge, so floors on the free checks say what a hard fail is.
packs:
  diagnostic-loop:
    strict: true
    k: {candidate_cards: 3, incident_evidence: 12, theory_evidence: 2}
cases: cases.yaml
metrics:
  macro_recall_strict: {floor: 0.5}
  observation_stands_alone: {floor: 1}
  pack_roles_filled: {floor: 0.8}
  frame_progress: {floor: 1}
