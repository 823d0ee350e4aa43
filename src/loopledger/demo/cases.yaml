# The golden cases. Each is named after the incident that its user really has.

- case_id: pool-exhaustion
  expected:
    terms:
      symptoms: {timeouts: 1, high_latency: 0.5}
      affected_subsystems: {database: 1}
      triggers: {traffic_peak: 1}
    ranked:
      candidate_cards: {pool-exhaustion: 1, lock-contention: 0.5}
      incident_evidence: {pool-exhaustion/match: 1, pool-exhaustion/explanation: 1}
      theory_evidence: {queueing: 1}

- case_id: lock-contention
  expected:
    terms:
      symptoms: {high_latency: 1, timeouts: 0.5}
      affected_subsystems: {database: 1}
      triggers: {batch_job: 1}
    ranked:
      candidate_cards: {lock-contention: 1, pool-exhaustion: 0.5}
      incident_evidence: {lock-contention/match: 1, lock-contention/explanation: 1}
      theory_evidence: {queueing: 1}

- case_id: cache-stampede
  expected:
    terms:
      symptoms: {high_cpu: 1, high_latency: 0.5}
      affected_subsystems: {cache: 1}
      triggers: {deploy: 1}
    ranked:
      candidate_cards: {cache-stampede: 1, retry-storm: 0.5}
      incident_evidence: {cache-stampede/match: 1, cache-stampede/explanation: 1}
      theory_evidence: {feedback: 1}

- case_id: retry-storm
  expected:
    terms:
      symptoms: {error_spike: 1, timeouts: 0.5}
      affected_subsystems: {api_gateway: 1}
      triggers: {traffic_peak: 1}
    ranked:
      candidate_cards: {retry-storm: 1, pool-exhaustion: 0.5}
      incident_evidence: {retry-storm/match: 1, retry-storm/explanation: 1}
      theory_evidence: {feedback: 1}

- case_id: rebalance-loop
  expected:
    terms:
      symptoms: {consumer_lag: 1}
      affected_subsystems: {message_queue: 1}
      triggers: {deploy: 1}
    ranked:
      candidate_cards: {rebalance-loop: 1, poison-message: 0.5}
      incident_evidence: {rebalance-loop/match: 1, rebalance-loop/explanation: 1}
      theory_evidence: {ordered-logs: 1}

- case_id: poison-message
  expected:
    terms:
      symptoms: {consumer_lag: 1, restarts: 1}
      affected_subsystems: {message_queue: 1}
      triggers: {deploy: 0.5}
    ranked:
      candidate_cards: {poison-message: 1, rebalance-loop: 0.5}
      incident_evidence: {poison-message/match: 1, poison-message/explanation: 1}
      theory_evidence: {ordered-logs: 1}

- case_id: split-brain
  expected:
    terms:
      symptoms: {lost_writes: 1, stale_reads: 0.5}
      affected_subsystems: {database: 1}
      triggers: {network_partition: 1}
    ranked:
      candidate_cards: {split-brain: 1, replica-lag: 0.5}
      incident_evidence: {split-brain/match: 1, split-brain/explanation: 1}
      theory_evidence: {replication: 1}

- case_id: replica-lag
  expected:
    terms:
      symptoms: {stale_reads: 1, lost_writes: 0.5}
      affected_subsystems: {database: 1}
      triggers: {batch_job: 1}
    ranked:
      candidate_cards: {replica-lag: 1, split-brain: 0.5}
      incident_evidence: {replica-lag/match: 1, replica-lag/explanation: 1}
      theory_evidence: {replication: 1}
