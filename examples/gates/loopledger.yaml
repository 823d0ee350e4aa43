stages: [time_window, suspect, corroboration]
evaluators: [checks.py]

gates:
  window_covers_onset:
    stage: time_window
    must_call:
      tool: query_metrics
      arguments: {service: checkout}
      window: {start: start, end: end, covers: 2026-03-01T11:42:00Z}

  logs_corroborate:
    stage: corroboration
    must_call:
      tool: query_logs
      arguments: {service: {present: true}, limit: {max: 500}}
    never_call: list_all_*
