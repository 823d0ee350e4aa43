stages:
  - {name: time_window, blast_radius: low}
  - {name: rank_suspects, blast_radius: medium}
  - {name: corroborate, blast_radius: medium}
  - {name: synthesis, blast_radius: high}

gates:
  window_covers_onset:
    stage: time_window
    must_call:
      tool: query_metrics
      window: {start: start, end: end, covers: 2026-03-01T11:42:00Z}
  top_suspect_moved_first:
    stage: rank_suspects
    must_call:
      tool: submit_ranking
      arguments: {suspects.0: payments-db}
  scoped_log_query:
    stage: corroborate
    must_call:
      tool: query_logs
      arguments: {service: {present: true}}
    never_call: list_all_logs
  one_finding:
    stage: synthesis
    count: {tool: post_finding, exactly: 1}
